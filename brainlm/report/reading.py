"""The report on reading times."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from brainlm.reading.linking import LINEAR, SPLINE
from brainlm.reading.observations import term
from brainlm.reading.results import ReadingResult
from brainlm.report.page import GREY, PALETTE, Section, figure_html, new_figure, render_section, table_html

PASSAGE_WORDS = 180
# The surprisal at which a word of the passage has its full colour.
DARKEST_BITS = 20
_HEADERS = {
    "low": "95% low",
    "high": "95% high",
    "se": "SE",
    "se_model": "unadjusted SE",
    "log_estimate": "log estimate",
    "log_se": "log SE",
    "pearson_r": "r",
    "delta_loglik": "held-out gain",
    "p_gain": "p",
    "vs_linear": "against linear",
    "p_vs_linear": "p",
    "vs_first": "against the first",
    "p_vs_first": "p",
    "n": "rows",
}
_EFFECTS = (
    "Milliseconds per unit: a bit of surprisal, a letter of length, a tenfold rise in frequency. lag1 is the "
    "word before, and lag2 the one before that. The intercept is the time of an average word. SE allows for "
    "the likeness of neighbouring words; the unadjusted SE is what R's lm or lmer would give."
)
_FORMATS = dict.fromkeys(["estimate", "se", "low", "high", "se_model", "t"], ".2f")
_FORMATS |= dict.fromkeys(["delta_loglik", "vs_linear", "vs_first", "log_estimate", "log_se"], ".4f")
_FORMATS |= {"df": ".0f", "perplexity": ",.1f", "value": ".3f"}


def reading_sections(result: ReadingResult, *, simulated: bool = False) -> list[Section]:
    """The effect, the linking function, the models if there are several, a passage and the method."""
    unit = "word" if result.n_participants is None else "trial"
    shared = {"result": result, "summary": result.summary, "settings": result.settings, "unit": unit}
    # The summary has None for a missing number, which the page's comparisons cannot take.
    shared["first"] = result.models.iloc[0]
    sections = [
        render_section(
            "Surprisal and reading time",
            "reading_effect.html",
            figure=_effect_figure(result, simulated),
            effects=_table(result.effects, _EFFECTS),
            random=_table(
                result.random_effects,
                f"Random effects. SDs are in {'log ' * result.settings.log}ms, the slope's per bit.",
            ),
            **shared,
        ),
        render_section(
            "Linking function",
            "reading_linking.html",
            figure=_linking_figure(result, simulated),
            table=_table(
                result.linking.drop(columns=["vs_linear_low", "vs_linear_high", "chosen"]),
                f"Held-out log-likelihood in nats per {unit}, over the baseline and over linear. The "
                "favoured function is in bold. Power 2 is surprisal squared, and the spline is a free curve.",
                bold=result.linking["chosen"].tolist(),
            ),
            beaten=result.linking.query("vs_linear_high < 0")["function"].tolist(),
            **shared,
        ),
    ]
    if len(result.models) > 1:
        columns = ["model", "perplexity", "pearson_r", "delta_loglik", "p_gain", "vs_first", "p_vs_first"]
        caption = (
            f"Gains are nats per {unit}, on the same rows. Perplexity is per word, whatever the tokenizer, "
            "but flatters a word-level model, to which all unknown words are one."
        )
        sections.append(Section("Sources of surprisal", _table(result.models[columns], caption)))
    return [
        *sections,
        render_section(
            "Surprisal, word by word", "reading_passage.html", words=_passage(result), top=DARKEST_BITS
        ),
        render_section(
            "Data and methods",
            "reading_method.html",
            exclusions=_table(result.exclusions, "Each row is counted under the first rule that applies."),
            **shared,
        ),
    ]


def _table(table: pd.DataFrame, caption: str, **options: Any) -> Markup:
    return table_html(table, caption, headers=_HEADERS, formats=_FORMATS, **options)


def _errors(values: pd.Series, low: pd.Series, high: pd.Series) -> np.ndarray:
    return np.abs([values - low, high - values])


def _effect_figure(result: ReadingResult, simulated: bool) -> Markup:
    figure = new_figure()
    binned, profile = figure.subplots(1, 2)
    bins, lags = result.bins, range(result.settings.spillover + 1)
    errors = _errors(bins["effect"], bins["low"], bins["high"])
    binned.errorbar(bins["surprisal"], bins["effect"], errors, fmt="o", color=PALETTE[0])
    effects = result.effects.set_index("term")
    line = effects["estimate"]["surprisal"] * (
        bins["surprisal"] - np.average(bins["surprisal"], weights=bins["n"])
    )
    binned.plot(bins["surprisal"], line, color=GREY, zorder=0)
    binned.set(xlabel="The word's own surprisal (bits)", ylabel="Adjusted time (ms from the mean)")

    rows = effects.loc[[term("surprisal", lag) for lag in lags]]
    errors = _errors(rows["estimate"], rows["low"], rows["high"])
    profile.bar(lags, rows["estimate"], 0.6, yerr=errors, color=PALETTE[0])
    profile.axhline(0, color=GREY, linewidth=0.8)
    profile.set_xticks(lags, [f"{lag} back" if lag else "this word" for lag in lags])
    profile.set(xlabel="Whose surprisal", ylabel="ms per bit")
    return figure_html(
        figure,
        "Reading time by bin of surprisal, and the slope of surprisal at each lag.",
        "Left: time by bin of surprisal, with the other predictors held fixed, and the fitted slope. Right: "
        "spillover, the effect of earlier words' surprisal on this word's time. Bars are 95% intervals.",
        simulated=simulated,
    )


def _linking_figure(result: ReadingResult, simulated: bool) -> Markup:
    figure = new_figure()
    shapes, scores = figure.subplots(1, 2)
    curve, linking = result.curve, result.linking
    if SPLINE in curve:
        shapes.fill_between(
            curve["surprisal"], curve["spline_low"], curve["spline_high"], color=GREY, alpha=0.25, lw=0
        )
        shapes.plot(curve["surprisal"], curve[SPLINE], color="black", label=SPLINE)
    names = [name for name in (LINEAR, "probability", result.linking_function) if name and name != SPLINE]
    for name, colour in zip(dict.fromkeys(names), PALETTE, strict=False):
        shapes.plot(curve["surprisal"], curve[name], "--", color=colour, label=name)
    shapes.legend(frameon=False)
    shapes.set(xlabel="Surprisal (bits)", ylabel="Total cost (ms from the mean)")

    errors = _errors(linking["vs_linear"], linking["vs_linear_low"], linking["vs_linear_high"])
    scores.errorbar(linking["vs_linear"], linking["function"], xerr=errors, fmt="o", color=PALETTE[0])
    scores.axvline(0, color=GREY, linewidth=0.8)
    scores.invert_yaxis()
    scores.locator_params(axis="x", nbins=5)
    scores.set(xlabel="Held-out log-likelihood against linear (nats)")
    return figure_html(
        figure,
        "The cost of a word as a function of its surprisal, and how well each function predicts.",
        "Left: the cost of a word, summed over the words that it slows, with the spline's 95% band. Right: "
        "each function against the linear one, with 95% intervals; further right is better.",
        simulated=simulated,
    )


def _passage(result: ReadingResult) -> list[dict[str, Any]]:
    """The first words, from as many texts as it takes."""
    words = result.words.head(PASSAGE_WORDS)
    opens = np.diff(result.texts[:PASSAGE_WORDS], prepend=result.texts[0]) > 0
    shades = (words["surprisal"] / DARKEST_BITS).clip(0, 1).fillna(0)
    return words[["word", "surprisal", "rt"]].assign(opens=opens, shade=0.75 * shades).to_dict("records")
