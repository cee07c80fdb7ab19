"""What a decoding analysis found."""

from dataclasses import dataclass

import pandas as pd

from brainlm.data.run import Exclusion
from brainlm.decoding.decoder import Decoded
from brainlm.decoding.evaluation import Evaluation
from brainlm.decoding.settings import SearchSettings

SCORE_COLUMNS = ["subject", "run", "metric", "value", "null_mean", "z", "p", "null"]


@dataclass(frozen=True, eq=False)
class SubjectDecoding:
    """One subject's decoded runs, the `evaluations` of those with a transcript, and what the decoder had."""

    subject: str
    runs: tuple[Decoded, ...]
    evaluations: dict[str, Evaluation]
    layer: int | None
    n_targets: int
    n_directions: int
    n_vocabulary: int
    n_training_words: int
    settings: SearchSettings


@dataclass(frozen=True, eq=False)
class DecodingResult:
    """Every subject's decoded runs. `model` and `embedder` are names."""

    subjects: tuple[SubjectDecoding, ...]
    model: str
    embedder: str
    exclusions: tuple[Exclusion, ...]

    @property
    def scores(self) -> pd.DataFrame:
        """The evaluations' scores, stacked, with the columns subject and run."""
        tables = [
            evaluation.scores.assign(subject=each.subject, run=run)
            for each in self.subjects
            for run, evaluation in each.evaluations.items()
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=SCORE_COLUMNS)
        return table[list(dict.fromkeys([*SCORE_COLUMNS, *table.columns]))]
