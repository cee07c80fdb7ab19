"""The charts of a report on encoding models."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from brainlm.encoding.results import TimeCourse
from brainlm.report.page import GREY, PALETTE, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_BARS = 24
MAX_CURVES = len(PALETTE)
_BLUE, _PALE = PALETTE[0], "#c9ced6"


def short_name(name: str) -> str:
    """Keeps both ends of a long name, as those of an atlas often differ only in the last characters."""
    return name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}"


def legend_beside(axes: "Axes", handles: list, names: list[str]) -> None:
    labels = list(map(short_name, names))
    axes.legend(handles, labels, frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))


def _legend_above(axes: "Axes") -> None:
    axes.legend(frameon=False, fontsize=9, ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def score_histograms(scores: pd.DataFrame, significant: np.ndarray, targets: str) -> "Figure":
    """r with and without the features, and the gain, over the rows of `scores`."""
    figure = new_figure(height=2.9)
    left, right = figure.subplots(1, 2)
    n_bins = min(50, int(1.5 * len(scores) ** 0.5))
    edges = np.histogram_bin_edges(scores[["r", "r_baseline"]], n_bins)
    left.stairs(np.histogram(scores["r_baseline"], edges)[0], edges, fill=True, color=_PALE, label="Controls")
    left.stairs(np.histogram(scores["r"], edges)[0], edges, color=_BLUE, linewidth=1.5, label="With features")
    left.set(xlabel="Held-out r", ylabel=targets.capitalize())
    gains = scores["r_gain"].to_numpy()
    edges = np.histogram_bin_edges(gains, n_bins)
    for values, colour, label in ((gains, _PALE, "All"), (gains[significant], _BLUE, "q < .05")):
        right.stairs(np.histogram(values, edges)[0], edges, fill=True, color=colour, label=label)
    right.set(
        xlabel="Gain in r", ylabel=f"{targets.capitalize()} (log scale)", yscale="log", ylim=(0.7, len(gains))
    )
    right.yaxis.set_major_formatter("{x:,.0f}")
    right.minorticks_off()
    for axes in (left, right):
        axes.axvline(0, color="black", linewidth=0.6)
        _legend_above(axes)
    return figure


def region_scores(
    regions: pd.DataFrame, significant: np.ndarray, by_subject: pd.DataFrame | None
) -> "Figure":
    """A row for each of `regions`, from the top down, with each subject's gain as a dot."""
    figure = new_figure(height=1.3 + 0.25 * len(regions))
    left, right = figure.subplots(1, 2, sharey=True)
    rows = np.arange(len(regions))
    left.hlines(rows, regions["r_baseline"], regions["r"], color=_PALE)
    left.plot(regions["r_baseline"], rows, "o", color=GREY, label="Controls")
    left.plot(regions["r"], rows, "o", color=_BLUE, label="With features")
    if regions["ceiling"].notna().any():
        left.plot(regions["ceiling"], rows, "|", color="black", markersize=11, label="Ceiling")
    left.set_yticks(rows, map(short_name, regions["region"]), fontsize=9)
    left.set(xlabel="Held-out r", ylim=(len(rows) - 0.4, -0.6))
    _legend_above(left)
    right.barh(rows, regions["r_gain"], 0.65, color=np.where(significant, _BLUE, _PALE))
    if by_subject is not None:
        row = pd.Index(regions["region"]).get_indexer(by_subject["region"])
        turn, subjects = pd.factorize(by_subject["subject"])
        height = row + 0.5 * ((turn + 0.5) / len(subjects) - 0.5)
        right.plot(
            by_subject["r_gain"][row >= 0], height[row >= 0], ".", color="black", alpha=0.6, markersize=4
        )
    right.set(xlabel="Gain in r")
    right.tick_params(left=False)
    right.locator_params("x", nbins=6)
    for axes in (left, right):
        axes.axvline(0, color="black", linewidth=0.6)
    return figure


def layer_curves(curves: pd.DataFrame) -> "Figure":
    """A line for each row of `curves`, which has the gain by region (rows) and layer (columns)."""
    figure = new_figure(height=3.6)
    axes = figure.subplots()
    lines = [
        axes.plot(curves.columns, r, "-o", color=colour, markevery=[int(r.argmax())])[0]
        for r, colour in zip(curves.to_numpy(), PALETTE, strict=False)
    ]
    axes.set(xlabel="Layer (0 is the embedding layer)", ylabel="Gain in r over the controls")
    axes.locator_params("x", integer=True, nbins=16)
    legend_beside(axes, lines, list(curves.index))
    return figure


def layer_image(curves: pd.DataFrame) -> "Figure":
    """Every row of `curves` less its maximum; rows are named if there is room."""
    named = len(curves) <= 2 * MAX_BARS
    figure = new_figure(height=1.2 + 0.16 * len(curves) if named else 4.5)
    axes = figure.subplots()
    extent = (-0.5, curves.shape[1] - 0.5, len(curves) + 0.5, 0.5)
    below = curves.sub(curves.max(axis=1), axis=0)
    image = axes.imshow(below, aspect="auto", interpolation="nearest", extent=extent)
    step = 1 + curves.shape[1] // 26
    axes.set_xticks(range(0, curves.shape[1], step), curves.columns[::step])
    axes.set(xlabel="Layer", ylabel="" if named else "Region, by its rank in gain")
    if named:
        axes.set_yticks(range(1, len(curves) + 1), map(short_name, curves.index), fontsize=8)
    figure.colorbar(image, label="r less that of the best layer", aspect=30, pad=0.02)
    return figure


def time_courses(course: TimeCourse, tr: float, titles: Mapping[int, str]) -> "Figure":
    """A panel for each region number in `titles`. Lines break where volumes were left out."""
    figure = new_figure(height=0.8 + 1.35 * len(titles))
    column = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    gaps = np.flatnonzero(np.diff(course.times) > 1.5 * tr) + 1
    traces = ((course.recorded, GREY, "Recorded"), (course.predicted, _BLUE, "Predicted"))
    for axes, (region, title) in zip(column, titles.items(), strict=True):
        for values, colour, label in traces:
            trace = values[:, region]
            trace = (trace - trace.mean()) / (trace.std() or 1)
            times = np.insert(course.times.astype(float), gaps, np.nan)
            axes.plot(times, np.insert(trace, gaps, np.nan), color=colour, linewidth=1.2, label=label)
        axes.set_title(title[:90], loc="left", fontsize=10)
        axes.set(ylabel="z", xmargin=0)
    _legend_above(column[0])
    column[-1].set_xlabel("Seconds on the transcript's clock")
    return figure
