"""Stimuli that each have one response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from brainlm.data.errors import InputError

LABELS = ("texts", "groups", "images", "splits")
"""The fields of `Trials` that hold one piece of text for each trial."""


@dataclass(frozen=True, eq=False)
class Trials:
    """The sentences, pictures or clips of one run, in the order shown. An empty label is an unknown one.

    Attributes
    ----------
    texts : (n_trials,) each sentence or caption.
    groups : (n_trials,) labels, such as a passage's, of trials that must be held out together.
    images : (n_trials,) each picture's file, or any other label of it.
    splits : (n_trials,) "train" or "test", in place of the run's own.
    columns : the file's other columns, each (n_trials,): float with NaN for missing, or text.
    source : where it came from, for messages.
    """

    texts: Sequence[str]
    groups: Sequence[str] = ()
    images: Sequence[str] = ()
    splits: Sequence[str] = ()
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    source: str = "trials"

    def __post_init__(self) -> None:
        for name in LABELS:
            # NaN, as pandas marks an empty cell, differs from itself.
            given = [
                "" if each is None or each != each else str(each).strip() for each in getattr(self, name)
            ]
            object.__setattr__(self, name, tuple(given or [""] * len(self.texts)))
        for name, values in {**{name: getattr(self, name) for name in LABELS}, **self.columns}.items():
            if len(values) != len(self):
                raise InputError(f"{self.source}: {len(self)} texts but {len(values)} {name}. Give one each.")
        if wrong := set(self.splits) - {"", "train", "test"}:
            raise InputError(
                f"{self.source}: `split` is {min(wrong)!r} for trial {self.splits.index(min(wrong)) + 1}. "
                "Write train or test, or leave it empty."
            )

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> "Trials":
        """One after another. A column that a part lacks is missing there."""
        texts, groups, images, splits = (
            [label for part in parts for label in getattr(part, name)] for name in LABELS
        )
        columns = {
            name: np.concatenate([part.columns.get(name, np.full(len(part), np.nan)) for part in parts])
            for name in dict.fromkeys(name for part in parts for name in part.columns)
        }
        return cls(texts, groups, images, splits, columns)

    def take(self, rows: np.ndarray) -> "Trials":
        """The trials at these positions."""
        texts, groups, images, splits = ([getattr(self, name)[row] for row in rows] for name in LABELS)
        columns = {name: np.asarray(values)[rows] for name, values in self.columns.items()}
        return Trials(texts, groups, images, splits, columns, self.source)


@dataclass(frozen=True, eq=False)
class Events:
    """When things were shown in a run whose rows are still volumes. Every array is (n_events,).

    Attributes
    ----------
    onsets, durations : seconds on the run's clock.
    others : empty for each of the run's trials, in their order; for any other event, the name of its kind.
    """

    onsets: np.ndarray
    durations: np.ndarray
    others: np.ndarray
