"""Checks of a data set that need no language model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Exclusion, Run
from brainlm.io.atlases import Atlas
from brainlm.io.timing import words_in_scan
from brainlm.preprocessing.lags import CLEAR_Z, LagCheck, check_group_lags, check_lags
from brainlm.preprocessing.settings import PreprocessingSettings
from brainlm.preprocessing.subject import EmptySubject, prepare_subject

# It is worth a warning if a run holds less than this share of its words, or they span less of the run.
USUAL_WORDS, USUAL_DURATION = 0.9, 0.6
TIMING_COLUMNS = (
    "subject run split n_volumes n_censored tr start end n_words first_word last_word words_in_scan peak_lag"
)


@dataclass(frozen=True, eq=False)
class DataCheck:
    """What is wrong with a data set, and how its runs are timed.

    Attributes
    ----------
    problems : sentences on what stops an analysis, or would make its numbers wrong.
    warnings : sentences on what deserves a look.
    timing : one row per run, in seconds on the transcript's clock. `start` and `end` are the times of the
        first and last volumes kept; `peak_lag` is that of the word-rate response, where there is a clear one.
    lags : the word-rate response: `subject`, `run` (empty for all of a subject's runs), `lag` and `z`.
    exclusions : what cleaning leaves out, and what the readers changed.
    n_runs : how many were checked, with those of trials, which have no timing.
    headers_only : whether the BOLD was left unread.
    """

    problems: tuple[str, ...]
    warnings: tuple[str, ...]
    timing: pd.DataFrame
    lags: pd.DataFrame
    exclusions: tuple[Exclusion, ...]
    n_runs: int
    headers_only: bool


def check_runs(
    runs: Sequence[Run],
    settings: PreprocessingSettings | None = None,
    atlas: Atlas | None = None,
    *,
    headers_only: bool = False,
    progress: Progress = silent,
) -> DataCheck:
    """Checks the runs' timing and, unless `headers_only`, each subject's BOLD and its response to words."""
    problems: list[str] = []
    warnings, exclusions = run_warnings(runs), list[Exclusion]()
    checks: list[LagCheck] = []
    names, empty = list(dict.fromkeys(run.subject for run in runs)), list[str]()
    for name in progress([] if headers_only else names, "Subjects"):
        try:
            subject = prepare_subject(
                [run for run in runs if run.subject == name], settings, atlas, progress=progress
            )
        except InputError as error:
            (empty if isinstance(error, EmptySubject) else problems).append(str(error))
            continue
        exclusions += subject.exclusions
        checks += filter(None, [check_lags(subject)])
        del subject
    # An analysis goes on without an empty subject, if it has others.
    (problems if len(empty) == len(names) else warnings).extend(empty)
    checks += [check_group_lags(checks)] if len(checks) > 1 else []
    problems += [warning for check in checks for warning in check.warnings]
    curves = [check.curves for check in checks]
    lags = (
        pd.concat(curves, ignore_index=True)
        if curves
        else pd.DataFrame(columns=["subject", "run", "lag", "z"])
    )
    return DataCheck(
        tuple(dict.fromkeys(problems)),
        tuple(warnings),
        _timing(runs, lags),
        lags,
        tuple(exclusions),
        len(runs),
        headers_only,
    )


def run_warnings(runs: Sequence[Run]) -> list[str]:
    """What looks odd in the runs' headers, though it does not stop an analysis."""
    warnings = []
    with_confounds = {run.subject for run in runs if run.confounds is not None}
    for run in runs:
        who = f"Subject {run.subject}, run {run.name}"
        if run.confounds is None and run.subject in with_confounds:
            warnings.append(
                f"{who} has no confounds, though the subject's other runs do. Check for its table."
            )
        if run.trials is not None:
            if not any(run.trials.texts):
                warnings.append(f"{who} has no texts, so it can be decoded, but not fitted or scored.")
            continue
        if run.transcript is None:
            warnings.append(f"{who} has no transcript, so it can be decoded, but not fitted or scored.")
            continue
        inside, duration = words_in_scan(run), run.n_volumes * run.tr
        spoken = np.ptp(np.clip(run.transcript.onsets, run.start, run.start + duration))
        if inside < USUAL_WORDS or spoken < USUAL_DURATION * duration:
            warnings.append(
                f"{who}: {inside:.0%} of the words fall within the run, and they span {spoken:.0f} s of its "
                f"{duration:g} s. Check `tr`, `start` and the transcript."
            )
    files = Counter(run.source for run in runs if run.files)  # Arrays in memory have no file.
    warnings += [f"{file} is listed as {n} runs. Remove the copies." for file, n in files.items() if n > 1]
    return warnings


def _timing(runs: Sequence[Run], lags: pd.DataFrame) -> pd.DataFrame:
    clear = lags[lags["z"] >= CLEAR_Z].sort_values("z", kind="stable")
    peaks = {(row.subject, row.run): row.lag for row in clear.itertuples()}
    n_runs = Counter(run.subject for run in runs if run.transcript)
    rows = []
    for run in (run for run in runs if run.trials is None or run.events):
        times = np.delete(run.times, run.censored) if len(run.censored) < run.n_volumes else [np.nan]
        row = [
            run.subject,
            run.name,
            run.split,
            run.n_volumes,
            len(run.censored),
            run.tr,
            times[0],
            times[-1],
        ]
        if words := run.transcript:
            peak = peaks.get((run.subject, run.name if n_runs[run.subject] > 1 else ""), np.nan)
            rows.append([*row, len(words), words.onsets.min(), words.offsets.max(), words_in_scan(run), peak])
        else:
            rows.append([*row, 0, *[np.nan] * 4])
    return pd.DataFrame(rows, columns=TIMING_COLUMNS.split())
