"""The sections of a report that compares language models."""

from typing import TYPE_CHECKING

import pandas as pd

from brainlm.encoding.comparison import ComparisonResult
from brainlm.report.brain import Scale, brain_figures, brain_map
from brainlm.report.exclusions import exclusions_section
from brainlm.report.page import PALETTE, Section, figure_html, new_figure, render_section, table_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 1000
_HEADERS = {
    "model": "Model",
    "other": "Against",
    "region": "Region",
    "bits_per_word": "Bits per word",
    "bits_scale": "Scale",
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
    figure = ""
    if means["bits_per_word"].notna().sum() > 1:
        caption = "Bits per word of the held-out texts. Only points of one colour are on the same scale."
        figure = figure_html(_against_bits(means), "Gain against bits per word", caption, simulated=simulated)
    best = models.loc[
        models.groupby("region", sort=False)["r"].idxmax(), ["region", "model", "r", "r_gain", "q_gain"]
    ]
    undecided = pairs[~(pairs["q"] < 0.05)]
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
            means,
            "Means over regions.",
            headers=_HEADERS,
            formats={"bits_per_word": ".2f", "unknown_words": ".1%"},
        ),
        figure=figure,
        winners=table_html(
            best,
            "In bold where it beats every other model (q < .05).",
            headers=_HEADERS | {"q_gain": "q of the gain"},
            bold=clear,
        ),
        maps=brain_figures(
            maps,
            Scale.categorical("Best model", [each.model for each in result.results]),
            "The model with the highest r",
            simulated=simulated,
        ),
        pairs=table_html(
            shown, "Smallest p first; pairs.tsv has all.", headers=_HEADERS, bold=list(shown["q"] < 0.05)
        ),
    )
    return [section, exclusions_section(result.results[0].exclusions)]


def _against_bits(means: pd.DataFrame) -> "Figure":
    figure = new_figure(height=3.8)
    axes = figure.subplots()
    for number, (scale, rows) in enumerate(means.dropna(subset="bits_per_word").groupby("bits_scale")):
        axes.scatter(rows["bits_per_word"], rows["r_gain"], color=PALETTE[number % len(PALETTE)], label=scale)
        for row in rows.itertuples():
            axes.annotate(
                row.model[-32:], (row.bits_per_word, row.r_gain), (4, 3), textcoords="offset points", size=8
            )
    axes.set(xlabel="Bits per word", ylabel="Gain in r over the controls")
    axes.margins(0.15)
    axes.legend(frameon=False, fontsize=8)
    return figure
