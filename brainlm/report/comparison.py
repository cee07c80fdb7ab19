"""The sections of a report that compares language models."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from markupsafe import Markup

from brainlm.encoding.comparison import ComparisonResult
from brainlm.encoding.findings import FDR
from brainlm.report.brain import Scale, brain_figures, brain_map
from brainlm.report.encoding_figures import MAX_BARS, legend_beside, short_name
from brainlm.report.exclusions import exclusions_section
from brainlm.report.page import GREY, PALETTE, Section, figure_html, new_figure, render_section, table_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 1000
_HEADERS = {
    "model": "Model",
    "other": "Against",
    "region": "Region",
    "bits_per_word": "Bits per word",
    "bits_scale": "Scale of the bits",
    "unknown_words": "Unknown words",
    "r_gain": "Gain",
    "difference": "Difference in r",
    "se": "SE",
}


def comparison_sections(result: ComparisonResult, *, simulated: bool = False) -> list[Section]:
    """The ranking, the paired tests, the winners' map, and what was left out."""
    whose = result.models["subject"].iloc[-1]
    models, pairs = (
        table[table["subject"] == whose].drop(columns="subject") for table in (result.models, result.pairs)
    )
    first = dict.fromkeys(["bits_per_word", "bits_scale", "unknown_words"], "first")
    means = (
        models.groupby("model")
        .agg({"r": "mean", "r_gain": "mean"} | first)
        .sort_values("r", ascending=False)
        .reset_index()
    )
    figure, several_scales = "", means.dropna(subset="bits_per_word")["bits_scale"].nunique() > 1
    if means["bits_per_word"].notna().sum() > 1:
        caption = "Do the models that predict the held-out words better (left) also predict the BOLD better?"
        caption += " Only points of one colour are on the same scale." * several_scales
        figure = figure_html(_against_bits(means), "Gain against bits per word", caption, simulated=simulated)
    best = models.loc[
        models.groupby("region", sort=False)["r"].idxmax(), ["region", "model", "r", "r_gain", "q_gain"]
    ]
    undecided = pairs[~(pairs["q"] < FDR)]
    rivals = {(row.region, name) for row in undecided.itertuples() for name in (row.model, row.other)}
    clear = [(row.region, row.model) not in rivals for row in best.itertuples()]
    subjects = result.results[0].subjects
    maps = [brain_map(subject, *result.winners(position)) for position, subject in enumerate(subjects)]
    shown = pairs.sort_values("p", kind="stable").head(MAX_ROWS)
    section = render_section(
        "Comparison",
        "comparison.html",
        best=means.iloc[0],
        n_subjects=len(subjects),
        n_regions=len(best),
        n_clear=sum(clear),
        ranking=table_html(
            means if several_scales else means.drop(columns="bits_scale"),
            "r and gain are means over regions. Bits per word is the mean surprisal of the held-out words."
            + " It compares fairly only on the same scale." * several_scales,
            headers=_HEADERS,
            formats={"bits_per_word": ".2f", "unknown_words": ".1%"},
        ),
        figure=figure,
        by_region=_by_region(models, simulated) if len(best) > 1 else "",
        winners=table_html(
            best,
            "In bold where it beats every other model (q < .05). The q shown is that of its gain.",
            headers=_HEADERS | {"q_gain": "q of the gain"},
            bold=clear,
        ),
        maps=brain_figures(
            maps,
            Scale.categorical("Best model", [each.model for each in result.results]),
            "The model with the highest r (faded where its gain is not significant)",
            simulated=simulated,
        ),
        pairs=table_html(
            shown, "Smallest p first; pairs.tsv has all.", headers=_HEADERS, bold=list(shown["q"] < FDR)
        ),
    )
    return [section, exclusions_section(result.results[0].exclusions)]


def _against_bits(means: pd.DataFrame) -> "Figure":
    figure = new_figure(height=3.0)
    axes = figure.subplots()
    for number, (scale, rows) in enumerate(means.dropna(subset="bits_per_word").groupby("bits_scale")):
        axes.scatter(rows["bits_per_word"], rows["r_gain"], color=PALETTE[number % len(PALETTE)], label=scale)
        for row in rows.itertuples():
            axes.annotate(
                short_name(row.model),
                (row.bits_per_word, row.r_gain),
                (0, 5),
                textcoords="offset points",
                ha="center",
                size=8,
            )
    axes.set(xlabel="Bits per word", ylabel="Gain in r over the controls")
    axes.margins(0.2)
    if len(axes.collections) > 1:
        legend_beside(axes, *axes.get_legend_handles_labels())
    return figure


def _by_region(models: pd.DataFrame, simulated: bool) -> Markup:
    gains = models.pivot(index="region", columns="model", values="r_gain")[models["model"].unique()]
    shown = gains.loc[gains.max(axis=1).nlargest(MAX_BARS).index]
    figure = new_figure(height=1 + 0.28 * max(shown.shape))
    axes, rows = figure.subplots(), np.arange(len(shown))
    axes.hlines(rows, shown.min(axis=1), shown.max(axis=1), color=GREY, linewidth=0.8)
    colours = Scale.categorical("", list(shown)).colours()
    dots = [axes.plot(shown[name], rows, "o", color=colours(k), alpha=0.8)[0] for k, name in enumerate(shown)]
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(rows, map(short_name, shown.index), fontsize=9)
    axes.set(xlabel="Gain in r over the controls", ylim=(len(rows) - 0.4, -0.6))
    legend_beside(axes, dots, list(shown))
    caption = f"The {len(shown)} regions with the largest gains." * (len(shown) < len(gains))
    return figure_html(figure, "Each model's gain by region", caption, simulated=simulated)
