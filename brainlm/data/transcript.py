"""Timed words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from brainlm.data.errors import InputError


@dataclass(frozen=True, eq=False)
class Transcript:
    """The words of one stimulus, in the order in which they were heard or read.

    Attributes
    ----------
    words : (n_words,), as the language model should read them.
    onsets, offsets : (n_words,), seconds on the transcript's own clock.
    columns : the file's other columns, each (n_words,): float with NaN for missing, or text.
    source : where it came from, for messages.
    notes : what the reader changed or inferred, as sentences for the report.
    """

    words: Sequence[str]
    onsets: np.ndarray
    offsets: np.ndarray
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    source: str = "transcript"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(self.words))
        for name in ("onsets", "offsets"):
            times = np.asarray(getattr(self, name), dtype=float)
            if times.shape != (len(self.words),) or not np.isfinite(times).all():
                raise InputError(
                    f"{self.source}: {name} must be {len(self.words)} finite times, one per word."
                )
            object.__setattr__(self, name, times)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def midpoints(self) -> np.ndarray:
        """(n_words,) seconds: where each word is placed in a design."""
        return (self.onsets + self.offsets) / 2
