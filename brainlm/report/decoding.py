"""The sections of a report on decoded language."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from brainlm.decoding.decoder import Decoded
from brainlm.decoding.evaluation import N_NULL_TEXTS, Evaluation
from brainlm.decoding.metrics import WINDOW_SECONDS, WINDOW_STEP
from brainlm.decoding.results import DecodingResult
from brainlm.report.exclusions import exclusions_section
from brainlm.report.page import GREY, PALETTE, Section, figure_html, new_figure, render_section, table_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from brainlm.decoding.trial_results import TrialDecodingResult

METRICS = {
    "identification": "Identification",
    "similarity_gain": "Similarity gain",
    "similarity": "Similarity",
    "bertscore": "BERTScore",
    "bleu1": "BLEU-1",
    "wer": "Word error rate",
}
MAX_RUNS = 24
_NULLS = {"prior_mean": "Prior alone", "shift_mean": "Shifted in time"}


def decoding_sections(result: DecodingResult, *, simulated: bool = False) -> list[Section]:
    """A summary, each run's text and scores, what was left out, and the methods."""
    runs = [(each, decoded) for each in result.subjects for decoded in each.runs]
    scores = result.scores
    identified = scores[scores["metric"] == "identification"]
    table = ""
    if len(scores):
        wide = scores.pivot(index=["subject", "run"], columns="metric", values="value")[list(METRICS)]
        wide.insert(1, "p", identified.set_index(["subject", "run"])["p"])
        headers = METRICS | {"subject": "Subject", "run": "Run"}
        table = table_html(
            wide.reset_index(), "p tests identification. Each run's section has its nulls.", headers=headers
        )
    summary = render_section(
        "Summary",
        "decoding_summary.html",
        n_runs=len(runs),
        n_shown=min(len(runs), MAX_RUNS),
        n_scored=len(identified),
        n_significant=int((identified["p"] < 0.05).sum()),
        identification=identified["value"].mean(),
        table=table,
    )
    closing = closing_sections(
        result,
        "decoding_methods.html",
        simulated=simulated,
        scored=len(scores),
        window=WINDOW_SECONDS,
        step=WINDOW_STEP,
        n_null_texts=N_NULL_TEXTS,
    )
    shown = [
        _run(each.subject, decoded, each.evaluations.get(decoded.run), simulated)
        for each, decoded in runs[:MAX_RUNS]
    ]
    return [summary, *shown, *closing]


def closing_sections(
    result: "DecodingResult | TrialDecodingResult", methods: str, **context: Any
) -> list[Section]:
    """What was left out, and the template `methods` filled in."""
    paragraph = render_section(
        "Methods", methods, result=result, settings=result.subjects[0].settings, **context
    )
    return [exclusions_section(result.exclusions), paragraph]


def scores_table(
    scores: pd.DataFrame, metrics: dict[str, str], nulls: dict[str, str], caption: str
) -> Markup:
    """A row for each of `metrics` that was scored, beside the columns of its `nulls`. Both map to labels."""
    headers = {"metric": "Metric", "value": "Decoded", **nulls, "z": "z", "p": "p"}
    rows = (
        scores.set_index("metric").filter(list(metrics), axis=0).rename(metrics).reset_index(names="metric")
    )
    return table_html(rows[list(headers)], caption, headers=headers, formats={"z": ".1f"})


def _run(subject: str, decoded: Decoded, evaluation: Evaluation | None, simulated: bool) -> Section:
    words, times = decoded.words, decoded.transcript.midpoints
    rows = []
    for start in np.arange(decoded.span[0], decoded.span[1], WINDOW_SECONDS):
        own, heard = words[(times >= start) & (times < start + WINDOW_SECONDS)], []
        if evaluation:
            reference = evaluation.reference
            inside = (reference.midpoints >= start) & (reference.midpoints < start + WINDOW_SECONDS)
            heard = [reference.words[index] for index in np.flatnonzero(inside).tolist()]
        rows.append((start, list(zip(own["word"], own["confidence"], strict=True)), " ".join(heard)))
    table, figures = Markup(), Markup()
    if evaluation:
        caption = "z and p are against the null that is harder to beat. A lower word error rate is better."
        table = scores_table(evaluation.scores, METRICS, _NULLS, caption)
        caption = (
            "Left: the similarity of each decoded window to each true one, less the row's mean; a bright "
            "diagonal means that the text follows the story. Right: each window's identification against "
            "its confidence."
        )
        figures = figure_html(
            _identification(evaluation), "Identification matrix", caption, simulated=simulated
        )
        caption = "The decoded text's score (line) and the draws of each null."
        figures += figure_html(_nulls(evaluation), "Scores beside their nulls", caption, simulated=simulated)
    return render_section(
        f"{subject}: {decoded.run}",
        "decoding_run.html",
        rows=rows,
        table=table,
        figures=figures,
        scored=bool(evaluation),
    )


def _identification(evaluation: Evaluation) -> "Figure":
    figure = new_figure(height=3.8)
    matrix, points = figure.subplots(1, 2)
    windows, similarity = evaluation.windows, evaluation.similarity
    centres = (windows["start"] + WINDOW_SECONDS / 2) / 60
    mesh = matrix.pcolormesh(
        centres, centres, similarity - similarity.mean(axis=1, keepdims=True), cmap="magma"
    )
    matrix.set(xlabel="True window (min)", ylabel="Decoded window (min)", aspect=1)
    matrix.invert_yaxis()
    figure.colorbar(mesh, ax=matrix, label="Relative similarity")
    points.axhline(0.5, color=GREY, linestyle="--", label="Chance")
    points.scatter(windows["confidence"], windows["identification"], s=14, color=PALETTE[0])
    points.set(xlabel="Confidence", ylabel="Identification", ylim=(-0.03, 1.03))
    points.legend(frameon=False, loc="lower right")
    return figure


def _nulls(evaluation: Evaluation) -> "Figure":
    figure = new_figure(height=2.2)
    values = evaluation.scores.set_index("metric")["value"]
    for axes, (metric, name) in zip(figure.subplots(1, len(METRICS)), METRICS.items(), strict=True):
        for place, (_, draws) in enumerate(evaluation.draws.groupby("null")[metric]):
            axes.scatter(place + np.linspace(-0.25, 0.25, len(draws)), draws, s=5, color=GREY)
        axes.axhline(values[metric], color=PALETTE[0], linewidth=2)
        axes.set_xticks([0, 1], ["Prior", "Shifted"])
        axes.set_title(name, size=9)
        axes.tick_params(labelsize=8)
    return figure
