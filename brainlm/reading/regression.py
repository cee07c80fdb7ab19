"""Least squares on observations that are not independent: neighbours, one word's trials, one reader's."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse, special

# With fewer texts than this, counting a short one for less, contiguous blocks stand in for texts.
ENOUGH_TEXTS = 7.5
N_FOLDS = 10
_MOST_BLOCKS = 100


def indicators(levels: np.ndarray) -> sparse.csr_array:
    """(n_levels, n_rows): multiplying by it sums the rows of each level."""
    return sparse.csr_array((np.ones(len(levels)), (levels, np.arange(len(levels)))))


def renumber(levels: np.ndarray) -> np.ndarray:
    """The same levels, numbered from 0 without gaps."""
    return np.unique(levels, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Layout:
    """Which observations belong together. They are in the order of the texts.

    Attributes
    ----------
    texts, participants, blocks : (n_observations,) numbers from 0. Blocks are taken to be independent.
    whole_texts : whether a block is made of whole texts, or else of neighbouring words.
    """

    texts: np.ndarray
    participants: np.ndarray
    blocks: np.ndarray
    whole_texts: bool

    @classmethod
    def of(cls, words: np.ndarray, texts: np.ndarray, participants: np.ndarray) -> "Layout":
        """From each observation's word (in rising order), text and participant."""
        words, texts = renumber(words), renumber(texts)
        n_words = words[-1] + 1
        firsts = words[np.searchsorted(texts, np.arange(texts[-1] + 1))]
        whole = bool(n_words**2 / np.sum(np.diff([*firsts, n_words]) ** 2) >= ENOUGH_TEXTS)
        if not whole:
            blocks = words * int(np.clip(np.sqrt(n_words) / 2, N_FOLDS, _MOST_BLOCKS)) // n_words
        else:
            blocks = texts if len(firsts) <= _MOST_BLOCKS else (firsts * _MOST_BLOCKS // n_words)[texts]
        return cls(texts, renumber(participants), renumber(blocks), whole)

    @cached_property
    def n_participants(self) -> int:
        return int(self.participants.max()) + 1

    @property
    def n_blocks(self) -> int:
        return int(self.blocks[-1]) + 1

    @cached_property
    def by_participant(self) -> sparse.csr_array:
        return indicators(self.participants)

    def parts(self, n_parts: int) -> list[slice]:
        """The observations in at most `n_parts` runs of whole blocks."""
        firsts = np.unique(np.arange(n_parts + 1) * self.n_blocks // n_parts)
        return [slice(*ends) for ends in pairwise(np.searchsorted(self.blocks, firsts))]

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(n_observations, n_columns) less each participant's means."""
        means = self.by_participant @ values / np.bincount(self.participants)[:, None]
        return values - means[self.participants]


@dataclass(frozen=True, eq=False)
class Estimates:
    """Estimates with their standard errors and degrees of freedom, each (n_estimates,)."""

    values: np.ndarray
    se: np.ndarray
    df: np.ndarray

    @property
    def t(self) -> np.ndarray:
        return self.values / np.where(self.se > 0, self.se, np.nan)

    @property
    def p(self) -> np.ndarray:
        """Two-sided."""
        return 2 * special.stdtr(self.df, -np.abs(self.t))

    @property
    def p_positive(self) -> np.ndarray:
        """One-sided, against values above zero."""
        return special.stdtr(self.df, -self.t)

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the 95% interval."""
        margin = special.stdtrit(self.df, 0.975) * self.se
        return self.values - margin, self.values + margin


def regress(
    predictors: np.ndarray, times: np.ndarray, layout: Layout, contrasts: np.ndarray | None = None
) -> tuple[Estimates, np.ndarray]:
    """Least squares with an intercept for each participant.

    `predictors` is (n_observations, n_predictors). Returns the mean time and the slopes, or else the
    (n_contrasts, n_predictors) `contrasts` of the slopes; and the errors that independence would give.

    The variance is a jackknife over blocks, plus what participants or a few long texts add to it.
    """
    design, response, scales = _prepared(predictors, times, layout)
    wanted = np.eye(len(scales)) if contrasts is None else np.pad(contrasts, ((0, 0), (1, 0)))
    wanted = wanted / scales
    inverse, weights, without = _fits(design, response, layout.parts(layout.n_blocks))
    residuals = response - design @ weights
    influence = wanted @ inverse

    def spread(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.sum((indicators(levels).multiply(values) @ design @ influence.T) ** 2, axis=0)

    parts = [((layout.n_blocks - 1) * np.var(without @ wanted.T, axis=0), layout.n_blocks - 1)]
    if (n := layout.n_participants) > 1:
        # What one participant's trials share within a block is in the jackknife already.
        cells = layout.participants * layout.n_blocks + layout.blocks
        between = spread(layout.participants, residuals) * n / (n - 1) - spread(cells, residuals)
        parts.append((np.maximum(between, 0), n - 1))
    if not layout.whole_texts and layout.texts[-1] > 0:
        counts = np.bincount(layout.texts)
        level_variance = np.sum(np.bincount(layout.texts, residuals) ** 2 / counts) / len(times)
        n = len(counts)
        parts.append((level_variance * n / (n - 1) * spread(layout.texts, np.ones(len(times))), n - 1))

    variance = sum(part for part, _ in parts) + np.finfo(float).tiny
    # Satterthwaite's rule, but never more than the blocks give.
    df = 1 / np.maximum(sum((part / variance) ** 2 / df for part, df in parts), 1 / parts[0][1])
    n_free = max(len(times) - predictors.shape[1] - layout.n_participants, 1)
    independent = np.sqrt(np.sum(influence * wanted, axis=1).clip(0) * (residuals @ residuals) / n_free)
    return Estimates(wanted @ weights, np.sqrt(variance), df), independent


def correlate(one: np.ndarray, other: np.ndarray, layout: Layout) -> tuple[float, float, float]:
    """Pearson's r of two values per word, and the ends of its 95% interval."""
    slope, _ = regress((one / one.std())[:, None], other / other.std(), layout, np.eye(1))
    r = np.clip(slope.values, -1 + 1e-12, 1 - 1e-12)
    low, high = np.tanh(Estimates(np.arctanh(r), slope.se / np.sqrt(1 - r**2), slope.df).interval)
    return r.item(), low.item(), high.item()


def held_out_likelihood(predictors: np.ndarray, times: np.ndarray, layout: Layout) -> np.ndarray:
    """(n_observations,) Gaussian log-likelihoods in nats, each by a regression fitted without its fold."""
    design, response, _ = _prepared(predictors, times, layout)
    folds = layout.parts(N_FOLDS)
    likelihood = np.empty(len(times))
    for fold, weights in zip(folds, _fits(design, response, folds)[2], strict=True):
        squares = (response - design @ weights) ** 2
        trained = (squares.sum() - squares[fold].sum()) / (len(times) - len(squares[fold]))
        variance = max(trained, 1e-12 * times.var())
        likelihood[fold] = -0.5 * (np.log(2 * np.pi * variance) + squares[fold] / variance)
    return likelihood


def mean_gain(gains: np.ndarray, layout: Layout) -> Estimates:
    """The mean of (n_observations,) differences of log-likelihood; blocks and participants are the sample."""
    deviations = (gains - gains.mean()) / len(gains)

    def variance(levels: np.ndarray) -> float:
        sums = np.bincount(renumber(levels), deviations)
        return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1)

    blocks = variance(layout.blocks)
    cells = variance(layout.participants * layout.n_blocks + layout.blocks)
    between = max(variance(layout.participants) - cells, 0)
    total = blocks + between
    share = between / total if total else 0
    df = 1 / max(1 / (layout.n_blocks - 1), share**2 / max(layout.n_participants - 1, 1))
    return Estimates(*np.array([[gains.mean()], [np.sqrt(total)], [df]]))


def independent_columns(predictors: np.ndarray) -> np.ndarray:
    """(n_predictors,) whether each column varies in a way that those before it do not."""
    covariance = np.atleast_2d(np.cov(predictors, rowvar=False))
    floor = 1e-9 * np.diag(covariance) + 1e-20 * predictors[0] ** 2
    kept = np.zeros(len(covariance), dtype=bool)
    for column in range(len(kept)):
        if covariance[column, column] > floor[column]:
            kept[column] = True
            covariance = covariance - np.outer(
                covariance[column], covariance[column] / covariance[column, column]
            )
    return kept


def _prepared(
    predictors: np.ndarray, times: np.ndarray, layout: Layout
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scaled design with an intercept, the times without participants' levels, and the scales."""
    scales = np.append(1, predictors.std(axis=0))
    scales[scales < 1e-12] = 1
    design = np.column_stack([np.ones(len(times)), layout.centred(predictors)])
    design /= scales
    return design, layout.centred(times[:, None])[:, 0] + times.mean(), scales


def _fits(
    design: np.ndarray, response: np.ndarray, parts: list[slice]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inverse of X'X, the weights, and (n_parts, n_columns) weights with each part left out."""
    grams = np.array([design[part].T @ design[part] for part in parts])
    sums = np.array([response[part] @ design[part] for part in parts])
    inverse = np.linalg.pinv(grams.sum(axis=0), rtol=1e-12, hermitian=True)
    others = np.linalg.pinv(grams.sum(axis=0) - grams, rtol=1e-12, hermitian=True)
    return inverse, inverse @ sums.sum(axis=0), np.einsum("bij,bj->bi", others, sums.sum(axis=0) - sums)
