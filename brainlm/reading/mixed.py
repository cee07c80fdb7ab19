"""A linear mixed model with crossed participants and words, by restricted maximum likelihood (REML).

The criterion is lme4's (Bates et al. 2015). Each factor's own block of the equations is block-diagonal, so
after one pass over the trials an evaluation factorises a single matrix, the size of the smaller factor.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse

from brainlm.reading.regression import indicators

# The optimiser's unit is about one standard error of each parameter, whatever the size of the data.
_STEP, _FLAT = 1e-3, 1e-2
# A random effect that keeps less than this share of its starting size lies on the boundary.
_BOUNDARY = 0.02


@dataclass(frozen=True, eq=False)
class MixedFit:
    """A fitted model, in the units of its input.

    Attributes
    ----------
    estimates, se : (n_predictors,) the fixed effects.
    participant_covariance : (2, 2) of the participants' intercepts and slopes.
    word_sd : of the words' intercepts; NaN if the model has none.
    criterion : minus twice the restricted log-likelihood.
    converged : whether the criterion is flat at the estimates. If not, they mean nothing.
    singular : whether a variance is zero or the correlation perfect.
    """

    estimates: np.ndarray
    se: np.ndarray
    participant_covariance: np.ndarray
    word_sd: float
    residual_sd: float
    criterion: float
    converged: bool
    singular: bool


def fit_mixed(
    design: np.ndarray,
    times: np.ndarray,
    slope: np.ndarray,
    participants: np.ndarray,
    words: np.ndarray | None,
    max_iterations: int = 200,
) -> MixedFit:
    """Fits ``times ~ design + (1 + slope | participant) + (1 | word)``.

    `design` is (n_trials, n_predictors), of full rank and with its own intercept. The others are
    (n_trials,); `participants` and `words` number their levels from 0, and use every number.
    """
    problem = _Problem(design, times, slope, participants, words)
    start, unit = problem.start, problem.unit

    def criterion(steps: np.ndarray) -> float:
        try:
            return problem.solve(start + unit * steps)[0]
        except linalg.LinAlgError:
            return np.inf

    def gradient(steps: np.ndarray) -> np.ndarray:
        moves = _STEP * np.eye(len(steps))
        return np.array([criterion(steps + move) - criterion(steps - move) for move in moves]) / (2 * _STEP)

    # No bounds are needed: the criterion is smooth, and even in each column of the factor.
    with np.errstate(invalid="ignore"):
        options = {"gtol": _FLAT / 10, "maxiter": max_iterations}
        found = optimize.minimize(criterion, 0 * start, jac=gradient, method="BFGS", options=options)
    theta = start + unit * found.x
    value, root = problem.solve(theta)
    sd = root[-1, -1] / np.sqrt(len(times) - design.shape[1])
    inverse = linalg.solve_triangular(root[:-1, :-1], np.eye(design.shape[1]))
    factor = problem.standardise.T @ _factor(theta) * sd
    return MixedFit(
        inverse @ root[:-1, -1] + problem.least_squares,
        sd * np.linalg.norm(inverse, axis=1),
        factor @ factor.T,
        np.nan if words is None else abs(theta[3]) * sd,
        sd,
        value,
        converged=bool(np.all(np.abs(found.jac) < _FLAT)),
        singular=bool(np.any(np.abs(theta) < _BOUNDARY * start)),
    )


def _factor(theta: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the participants' covariance, in residual standard deviations."""
    return np.array([[theta[0], 0], [theta[1], theta[2]]])


class _Problem:
    """The sums that the criterion needs. `theta` is the three entries of `_factor`, then the words' SD."""

    def __init__(
        self,
        design: np.ndarray,
        times: np.ndarray,
        slope: np.ndarray,
        participants: np.ndarray,
        words: np.ndarray | None,
    ) -> None:
        # Fitting what least squares leaves keeps the digits that the finite differences need.
        self.least_squares = np.linalg.solve(design.T @ design, design.T @ times)
        residuals = times - design @ self.least_squares
        data = np.column_stack([design, residuals])
        self.gram, self.n_free = data.T @ data, len(times) - design.shape[1]
        self.standardise = np.array([[1, 0], [-slope.mean() / slope.std(), 1 / slope.std()]])
        scores = (slope - slope.mean()) / slope.std()

        by_word = indicators(np.zeros_like(participants) if words is None else words)
        entries = np.column_stack([np.ones(len(times)), scores]).ravel()
        columns = (2 * participants[:, None] + [0, 1]).ravel()
        by_participant = sparse.csr_array((entries, columns, np.arange(0, len(entries) + 1, 2))).T.tocsr()
        moments = [np.bincount(participants, scores**power) for power in (0, 1, 1, 2)]
        self.participant_grams = np.column_stack(moments).reshape(-1, 2, 2)
        self.word_counts = by_word.sum(axis=1)
        self.participant_sums, self.word_sums = by_participant @ data, by_word @ data
        crossed = by_participant @ by_word.T
        self.crossed = crossed.toarray() if crossed.nnz > 0.05 * np.prod(crossed.shape) else crossed

        # Each level's own mean overstates the spread, so the search starts clear of the saddle at zero.
        counts = moments[0]
        means = self.participant_sums[:, -1].reshape(-1, 2) / counts[:, None]
        within = residuals - means[participants, 0]
        sd = max(within.std(), 1e-3 * residuals.std())
        spreads = [
            means[:, 0],
            np.bincount(participants, within * scores) / counts,
            by_word @ within / self.word_counts,
        ]
        sizes = np.array(
            [np.sqrt(np.mean(spread**2) / sd**2 + len(spread) / len(times)) for spread in spreads]
        )
        units = sizes / np.sqrt([2 * len(spread) for spread in spreads])
        n_parameters = 3 if words is None else 4
        self.start = np.insert(sizes, 1, 0)[:n_parameters]
        self.unit = np.insert(units, 1, units[1])[:n_parameters]

    def solve(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """The criterion, and the upper Cholesky factor of the whitened [design, residuals]' products."""
        factor, word_sd = _factor(theta), theta[3:].sum()
        roots = np.linalg.cholesky(factor.T @ self.participant_grams @ factor + np.eye(2))
        index = np.arange(len(roots) + 1)
        whiten = sparse.bsr_array((np.linalg.solve(roots, factor.T), index[:-1], index)).tocsr()
        word_diagonal = 1 + word_sd**2 * self.word_counts
        weights = word_sd / np.sqrt(word_diagonal)

        # The equations are now [[I, M], [M', I]], which reduce to I - M M' on either side.
        coupling = whiten @ self.crossed * weights
        small, large = whiten @ self.participant_sums, weights[:, None] * self.word_sums
        if len(small) > len(large):
            coupling, small, large = coupling.T, large, small
        reduced = linalg.cholesky(np.eye(len(small)) - coupling @ coupling.T, lower=True, check_finite=False)
        rest = linalg.solve_triangular(reduced, small - coupling @ large, lower=True, check_finite=False)
        root = linalg.cholesky(self.gram - large.T @ large - rest.T @ rest)

        diagonals = (np.diagonal(roots, axis1=1, axis2=2), np.diag(reduced), np.diag(root)[:-1])
        log_determinant = 2 * sum(np.log(each).sum() for each in diagonals) + np.log(word_diagonal).sum()
        fit = self.n_free * (1 + np.log(2 * np.pi * root[-1, -1] ** 2 / self.n_free))
        return float(log_determinant + fit), root
