"""The page of `brainlm check`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from brainlm.preprocessing.checks import DataCheck
from brainlm.preprocessing.lags import LAGS, USUAL_RANGE
from brainlm.report.exclusions import exclusions_section
from brainlm.report.page import GREY, PALETTE, Section, figure_html, new_figure, render_section, table_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LABELLED_RUNS = 40
_HEADERS = {
    "subject": "Subject",
    "run": "Run",
    "split": "Split",
    "n_volumes": "Volumes",
    "n_censored": "Left out",
    "tr": "TR",
    "start": "First volume",
    "end": "Last volume",
    "n_words": "Words",
    "first_word": "First word",
    "last_word": "Last word",
    "words_in_scan": "Words in the run",
    "peak_lag": "Peak lag",
}
_FORMATS = dict.fromkeys(("start", "end", "first_word", "last_word"), ".1f")
_FORMATS |= {"tr": "g", "words_in_scan": ".0%", "peak_lag": "g"}


def check_sections(check: DataCheck, simulated: bool = False) -> list[Section]:
    """The problems, the response by lag, each run's timing, and what cleaning leaves out."""
    sections = [render_section("Problems", "check_problems.html", check=check)]
    if len(check.lags):
        caption = "Subjects: the size of the response over all targets, of either sign."
        if (check.lags["run"] != "").any():
            caption += (
                " Runs: a row whose red stripe lies outside the dashed lines may be shifted on its own."
            )
        figure = figure_html(
            _lag_figure(check.lags), "Word-rate response by lag", caption, simulated=simulated
        )
        sections.append(
            render_section("Response to words", "check_lags.html", figure=figure, usual=USUAL_RANGE)
        )
    if len(check.timing):
        caption = (
            "Times are seconds on the transcript's clock, so a first volume at -6 means that the scan began "
            "6 s before it. The peak lag is n/a where a run has no clear peak."
        )
        table = table_html(check.timing, caption, headers=_HEADERS, formats=_FORMATS)
        sections.append(Section("Timing", table))
    return sections + ([exclusions_section(check.exclusions)] if check.exclusions else [])


def _lag_figure(lags: pd.DataFrame) -> "Figure":
    pooled, single = lags[lags["run"] == ""], lags[lags["run"] != ""]
    figure = new_figure(height=4.4 if len(single) else 3.2)
    axes, *others = figure.subplots(1, 2 if len(single) else 1, squeeze=False)[0]
    axes.axvspan(*USUAL_RANGE, color=PALETTE[2], alpha=0.12, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.6)
    few = pooled["subject"].nunique() <= len(PALETTE) - 2
    for number, (subject, curve) in enumerate(pooled.groupby("subject", sort=False)):
        if subject == "group":
            axes.plot(curve["lag"], curve["z"], color="black", linewidth=2, label=" all subjects")
        elif few:
            axes.plot(curve["lag"], curve["z"], color=PALETTE[number], label=f" {subject}")
        else:
            axes.plot(curve["lag"], curve["z"], color=GREY, linewidth=0.6)
    axes.legend(frameon=False)
    axes.set(
        xlabel="Lag of BOLD behind the words (s)", ylabel="Response (z against chance)", title="Subjects"
    )
    for axes in others:
        z = single["z"].to_numpy().reshape(-1, len(LAGS))
        limit = max(np.percentile(np.abs(z), 99.5), 4)
        extent = (LAGS[0] - 0.5, LAGS[-1] + 0.5, len(z) + 0.5, 0.5)
        image = axes.imshow(
            z, "RdBu_r", aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit, extent=extent
        )
        for edge in USUAL_RANGE:
            axes.axvline(edge, color="black", linestyle="--", linewidth=0.8)
        figure.colorbar(image, label="Match to the other runs (z)")
        axes.set(xlabel="Lag (s)", title="Runs")
        if len(z) <= MOST_LABELLED_RUNS:
            labels = (single["subject"] + " " + single["run"].str[-28:]).iloc[:: len(LAGS)]
            axes.set_yticks(np.arange(1, len(z) + 1), labels, size=7)
        else:
            axes.set_ylabel("Run")
    return figure
