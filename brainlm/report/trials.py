"""The sections of a report on decoded trials."""

import base64
from collections.abc import Callable
from pathlib import PurePath

import pandas as pd

from brainlm.decoding.trial_evaluation import N_PERMUTATIONS
from brainlm.decoding.trial_results import SubjectTrials, TrialDecodingResult
from brainlm.report.decoding import METRICS as TEXT_METRICS
from brainlm.report.decoding import closing_sections, scores_table
from brainlm.report.page import Section, render_section

METRICS = {
    "top1": "Ranking: True text first",
    "top5": "Ranking: Among the first five",
    "rank": "Ranking: Mean rank",
    "pairwise": "Ranking: Pairwise accuracy",
} | {metric: f"Description: {name}" for metric, name in TEXT_METRICS.items()}
MAX_SUBJECTS, MAX_TRIALS = 12, 100
_NULLS = {"chance": "Chance", "null_mean": "Shuffled"}


def trial_sections(
    result: TrialDecodingResult, picture: Callable[[str], bytes | None], *, simulated: bool = False
) -> list[Section]:
    """A summary, each subject's scores and trials, what was left out, and the methods.

    `picture` gives the JPEG of a trial's `image`, if it has one.
    """
    scores = [_overall(each) for each in result.subjects if len(each.scores)]
    overall = pd.concat(scores) if scores else result.scores
    pairwise, identified = (overall[overall["metric"] == name] for name in ("pairwise", "identification"))
    described = any("decoded" in table for each in result.subjects for table in each.tables.values())
    summary = render_section(
        "Summary",
        "trials_summary.html",
        n_trials=sum(len(table) for each in result.subjects for table in each.tables.values()),
        n_subjects=len(result.subjects),
        n_shown=min(len(result.subjects), MAX_SUBJECTS),
        pairwise=pairwise,
        identified=identified,
        by_words=result.embedder == "words",
        described=described,
    )
    closing = closing_sections(
        result,
        "trials_methods.html",
        simulated=simulated,
        described=described,
        scored=len(overall),
        n_permutations=N_PERMUTATIONS,
    )
    shown = [_subject(each, picture) for each in result.subjects[:MAX_SUBJECTS] if each.tables]
    return [summary, *shown, *closing]


def _overall(subject: SubjectTrials) -> pd.DataFrame:
    """The scores over all runs, which come last."""
    return subject.scores[subject.scores["run"] == subject.scores["run"].iloc[-1]]


def _subject(subject: SubjectTrials, picture: Callable[[str], bytes | None]) -> Section:
    table = ""
    if len(subject.scores):
        scores = _overall(subject)
        caption = (
            f"The candidates are the {scores['n_candidates'].iloc[0]:,} scored stimuli. Shuffled is the mean "
            f"when responses are dealt to stimuli at random, {N_PERMUTATIONS:,} times, so p is at least "
            f"{1 / (N_PERMUTATIONS + 1):.0e}. A lower rank or word error rate is better."
        )
        table = scores_table(scores, METRICS, _NULLS, caption)
    trials = pd.concat([each.assign(run=run) for run, each in subject.tables.items()])
    rows = trials.head(MAX_TRIALS).astype(object).fillna("").to_dict("records")
    for row in rows:
        jpeg = picture(row["image"]) if row.get("image") else None
        row |= {"jpeg": jpeg and base64.b64encode(jpeg).decode(), "name": PurePath(row.get("image", "")).name}
    return render_section(
        f"Subject {subject.subject}",
        "trials_subject.html",
        table=table,
        rows=rows,
        n_trials=len(trials),
        has=set(trials),
    )
