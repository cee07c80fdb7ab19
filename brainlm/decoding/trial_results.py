"""What the decoding of trials found."""

from dataclasses import dataclass

import pandas as pd

from brainlm.data.run import Exclusion, Subject
from brainlm.decoding.evaluation import Embedder
from brainlm.decoding.settings import SearchSettings
from brainlm.decoding.trial_decoder import TrialDecoder
from brainlm.decoding.trial_evaluation import evaluate_trials, seen_in_training

ALL_RUNS = "all runs"
SCORE_COLUMNS = ["subject", "run", "metric", "value", "null_mean", "z", "p", "chance", "n_candidates"]


@dataclass(frozen=True, eq=False)
class SubjectTrials:
    """One subject's decoded trials, and what the decoder had.

    Attributes
    ----------
    tables : for each run, the table of `DecodedTrials` with true_text, image, best_candidate and rank, as far
        as they are known. The candidates are the stimuli of all the subject's scored trials.
    scores : `SCORE_COLUMNS` for each run among its own stimuli and, if there are several, for `ALL_RUNS`.
    """

    subject: str
    tables: dict[str, pd.DataFrame]
    scores: pd.DataFrame
    layer: int | None
    pooling: str | None
    n_targets: int
    n_directions: int
    n_vocabulary: int
    n_training_trials: int
    settings: SearchSettings
    exclusions: tuple[Exclusion, ...]


@dataclass(frozen=True, eq=False)
class TrialDecodingResult:
    """Every subject's decoded trials. `model` and `embedder` are names."""

    subjects: tuple[SubjectTrials, ...]
    model: str
    embedder: str
    exclusions: tuple[Exclusion, ...]

    @property
    def scores(self) -> pd.DataFrame:
        """The subjects' scores, stacked."""
        tables = [each.scores for each in self.subjects if len(each.scores)]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=SCORE_COLUMNS)


def decode_trials(
    decoder: TrialDecoder, subject: Subject, embedder: Embedder, *, describe: bool = True, seed: int = 0
) -> SubjectTrials:
    """Decodes and scores the subject's `test` trials."""
    runs = [run for run in subject.runs if "test" in map(run.run.trial_splits.__getitem__, run.volumes)]
    decoded = [decoder.decode(run, describe) for run in runs]
    evaluations = {each.run: evaluate_trials(decoder, [each], embedder, seed) for each in decoded}
    if len(decoded) > 1:
        evaluations[ALL_RUNS] = evaluate_trials(decoder, decoded, embedder, seed)
    overall = next(reversed(evaluations.values()), None)
    tables, exclusions = {}, list(subject.exclusions)
    for each in decoded:
        shown = {"true_text": each.trials.texts, "image": each.trials.images}
        table = each.table.assign(**{name: labels for name, labels in shown.items() if any(labels)})
        if overall:
            table = table.merge(overall.trials[overall.trials["run"] == each.run].drop(columns="run"), "left")
        tables[each.run] = table
        if n_seen := seen_in_training(decoder, each.trials).sum():
            why = (
                f"{n_seen} trials share a text, picture or group with a training trial, and were not scored."
            )
            exclusions.append(Exclusion(subject.name, f"run {each.run}", why))
    scores = [each.scores.assign(subject=subject.name, run=run) for run, each in evaluations.items() if each]
    trained = decoder.trained_
    return SubjectTrials(
        subject=subject.name,
        tables=tables,
        scores=(pd.concat(scores, ignore_index=True) if scores else pd.DataFrame()).reindex(
            columns=SCORE_COLUMNS
        ),
        layer=trained.readout.layer,
        pooling=trained.readout.pooling,
        n_targets=len(trained.selected),
        n_directions=len(trained.channel.strength),
        n_vocabulary=len(trained.lexicon.words),
        n_training_trials=len(trained.seen),
        settings=decoder.settings,
        exclusions=tuple(exclusions),
    )
