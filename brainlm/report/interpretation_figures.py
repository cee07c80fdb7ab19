"""The charts that interpret an encoding model. Each table has the rows of one subject, or of the group."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from brainlm.encoding.findings import FDR
from brainlm.report.encoding_figures import legend_beside, short_name
from brainlm.report.page import PALETTE, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def partition_bars(table: pd.DataFrame, regions: list[str]) -> "Figure":
    """Each feature's R² alone and unique in `regions`, pale where it is not significant."""
    features = list(table["feature"].unique())
    figure = new_figure(height=1.2 + len(regions) * (0.1 + 0.13 * len(features)))
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    height, keys = 0.8 / len(features), []
    for index, feature in enumerate(features):
        own = table[table["feature"] == feature].set_index("region").loc[regions]
        rows, colour = np.arange(len(own)) - 0.4 + height * (index + 0.5), PALETTE[index % len(PALETTE)]
        for axes, kind in zip(panels, ("alone", "unique"), strict=True):
            colours = [(colour, 1 if q < FDR else 0.3) for q in own[f"q_{kind}"]]
            axes.barh(rows, own[f"r2_{kind}"], height, color=colours)
            axes.set(xlabel=f"Held-out R², {kind}")
            axes.axvline(0, color="black", linewidth=0.6)
            axes.locator_params("x", nbins=5)
        keys += panels[1].plot([], [], "s", color=colour)
    panels[0].set_yticks(range(len(regions)), map(short_name, regions), fontsize=9)
    panels[0].set(ylim=(len(regions) - 0.4, -0.6))
    legend_beside(panels[1], keys, features)
    return figure


def level_curves(table: pd.DataFrame, regions: list[str], level: str, labels: tuple[str, str]) -> "Figure":
    """A line for each region over the column `level`, with filled dots where q < .05.

    It shows the gain or, if the table has one, the effect with its 95% interval.
    """
    figure = new_figure(height=3.4)
    axes, lines = figure.subplots(), []
    score, q = ("effect", "q") if "effect" in table else ("r_gain", "q_gain")
    levels = list(table[level].unique())
    x = np.arange(len(levels))
    for region, colour in zip(regions, PALETTE, strict=False):
        own = table[table["region"] == region]
        y, significant = own[score].to_numpy(), (own[q] < FDR).to_numpy()
        # Heads come in no order.
        lines += axes.plot(x, y, "o" if level == "head" else "-o", color=colour, markerfacecolor="white")
        axes.plot(x[significant], y[significant], "o", color=colour)
        if "se" in own:
            axes.fill_between(x, y - 1.96 * own["se"], y + 1.96 * own["se"], color=colour, alpha=0.1, lw=0)
    step = 1 + len(levels) // 26
    axes.set_xticks(x[::step], [f"{each:g}" for each in levels[::step]])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.axhline(0, color="black", linewidth=0.6)
    legend_beside(axes, lines, regions)
    return figure


def attention_heads(table: pd.DataFrame) -> "Figure":
    """A panel for each head of an `attention_table`: how much each word (row) takes from each before it."""
    words = [word[:12] for word in table.drop_duplicates("position")["word"]]
    n_heads = table["head"].nunique()
    n_rows = -(-n_heads // 4)
    figure = new_figure(height=0.8 + 1.9 * n_rows)
    panels = figure.subplots(n_rows, 4, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (head, own) in zip(panels, table.groupby("head"), strict=False):
        weights = own.pivot(index="position", columns="attended", values="weight")
        image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(f"Head {head}", fontsize=9)
        axes.set_xticks(range(len(words) + 1), ["(start)", *words], rotation=90, fontsize=7)
        axes.set_yticks(range(len(words)), words, fontsize=7)
    for axes in panels[n_heads:]:
        axes.set_visible(False)
    figure.colorbar(image, ax=panels, label="Attention", aspect=40, pad=0.02)
    return figure
