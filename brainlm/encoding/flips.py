"""The null of a score over trials: each stimulus's part in it changes sign at random.

A held-out r is a sum over trials. It splits exactly into a term for each cluster, one for each stimulus
within its cluster, and one for each showing within its stimulus. Under the null those terms have mean 0 and
are uncorrelated, however much the trials of a passage have in common.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, sparse

from brainlm.data.run import CleanRun
from brainlm.encoding.splits import Segment
from brainlm.encoding.trials import Links, text_key
from brainlm.ridge.path import block_slices
from brainlm.stats.scores import column_dot, ratio, unit_columns

N_DRAWS = 512
ALL_TRIALS: tuple[tuple[str, ...], int] = (("trials",), 0)
"""The `stimulus` of every null over trials, so that a group's null adds up its subjects' draw by draw."""


@dataclass(frozen=True, eq=False)
class _Level:
    """The units of one level that have a term.

    Attributes
    ----------
    members : (n_units, n_trials) orthonormal rows, each even over its unit's trials.
    signs : (N_DRAWS, n_units). They follow from the texts, so subjects share those of the texts they share.
    inflation : (n_units,) restores the variance that centring took.
    """

    members: sparse.csr_array
    signs: np.ndarray
    inflation: np.ndarray


class SignFlips:
    """For the scored `segments` of a run of trials."""

    def __init__(self, run: CleanRun, segments: Sequence[Segment]) -> None:
        assert run.run.trials is not None
        rows = np.concatenate([segment.rows for segment in segments])
        sizes = [len(segment.rows) for segment in segments]
        links, self._rows = Links.of(run.run.trials), block_slices(sizes)
        keys, seen = [text_key(run.run.trials.texts[row]) for row in rows], Counter[str]()
        for position, key in enumerate(keys):
            seen[key] += 1
            keys[position] = f"{key} {seen[key]}"
        self._levels = []
        parent_sizes = np.repeat(sizes, sizes)
        for depth, labels in enumerate((links.clusters[rows], links.stimuli[rows], rows)):
            _, first, units, counts = np.unique(labels, True, True, True)
            members = sparse.csr_array((counts[units] ** -0.5, (units, np.arange(len(rows)))))
            lost = counts / parent_sizes[first]
            kept, parent_sizes = np.flatnonzero(lost < 1), counts[units]
            if depth == 0:
                lost = np.maximum(lost, np.square(members @ run.nuisance[rows]).sum(axis=1))
            if len(kept):
                members = members[kept]
                names = [min(keys[k] for k in own) for own in np.split(members.indices, members.indptr[1:-1])]
                signs = np.column_stack([_signs(f"{depth} {name}") for name in names])
                self._levels.append(_Level(members, signs, 1 / (1 - np.minimum(lost[kept], 0.5))))

    def scores(
        self, recorded: np.ndarray, predicted: np.ndarray, baseline: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (n_trials, n_targets) values, the nulls of r and of its gain, each (N_DRAWS, n_targets) and
        summed over the segments. For the gain, only what the features add to the baseline changes sign."""
        y, full, base = (self._unit(each) for each in (recorded, predicted, baseline))
        left, extra, centre = y.copy(), full.copy(), np.zeros(y.shape[1])
        for rows in self._rows:
            r_base, shared = column_dot(y[rows], base[rows]), column_dot(full[rows], base[rows])
            left[rows] -= r_base * base[rows]
            extra[rows] -= shared * base[rows]
            centre += (shared - 1) * r_base
        return self._draws(y, full), centre + self._draws(left, extra)

    def _unit(self, values: np.ndarray) -> np.ndarray:
        return np.vstack([unit_columns(values[rows].astype(float)) for rows in self._rows])

    def _draws(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        draws, variance = np.zeros((N_DRAWS, one.shape[1])), np.zeros(one.shape[1])
        for level in self._levels:
            own, others = level.members @ one, level.members @ other
            one, other = one - level.members.T @ own, other - level.members.T @ others
            serial = np.maximum(_serial_inflation(own, others) / level.inflation.mean(), 1)
            terms = own * others * np.sqrt(level.inflation[:, None] * serial)
            draws += level.signs @ terms
            variance += column_dot(terms, terms)
        # The mean and variance over all signs are known. The draws add how targets and subjects covary.
        return (draws - draws.mean(axis=0)) * ratio(np.sqrt(variance), draws.std(axis=0))


def _signs(name: str) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(name.encode()).digest(N_DRAWS // 8), np.uint8))
    return 2 * bits.astype(np.int8) - 1


def _serial_inflation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(n_columns,) how much more the sum of two series' products varies, over circular shifts, than it would
    if neighbours were unrelated. It exceeds 1 where both drift."""
    powers = [np.square(np.abs(fft.fft(each, axis=0))) for each in (one, other)]
    return ratio(len(one) * column_dot(*powers), powers[0].sum(axis=0) * powers[1].sum(axis=0))
