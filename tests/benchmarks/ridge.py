"""VoxelwiseRidge against himalaya, on simulated data in float32, refit and prediction included."""

import sys
import time
import warnings

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV
from sklearn.model_selection import LeaveOneGroupOut

from brainlm import VoxelwiseRidge
from brainlm.ridge.search import fit_ridge

ALPHAS = np.logspace(1, 8, 20)
N_FEATURES = 3072
# Runs, volumes per run, targets, and whether every run is held out in turn.
JOBS = {
    "wide": (9, 280, 10_000, False),
    "few-targets": (9, 280, 200, False),
    "tall": (20, 300, 200, False),
    "nested": (9, 280, 10_000, True),
}
PEERS = [(solver, backend) for solver in (KernelRidgeCV, RidgeCV) for backend in ("numpy", "torch")]


def simulate(n_runs, n_volumes, n_targets, seed=0):
    """Features whose spectrum falls off as a model's does, and targets from pure noise to r of about 0.6."""
    rng = np.random.default_rng(seed)
    spectrum = rng.permutation(np.arange(1, N_FEATURES + 1, dtype="f4") ** -0.4)
    X = rng.standard_normal(((n_runs + 1) * n_volumes, N_FEATURES), dtype="f4") * spectrum / spectrum.std()
    signal = X @ rng.standard_normal((N_FEATURES, n_targets), dtype="f4")
    Y = signal / signal.std() * np.linspace(0, 1, n_targets, dtype="f4") + rng.standard_normal(
        signal.shape, "f4"
    )
    return X[n_volumes:], Y[n_volumes:], np.repeat(np.arange(n_runs), n_volumes), X[:n_volumes]


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def peer(solver, backend, X, Y, folds, new):
    set_backend(backend)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Each solver recommends the other for some shapes.
        return np.asarray(solver(ALPHAS, cv=folds).fit(X, Y).predict(new))


def peer_job(choice, X, Y, groups, new, nested):
    if not nested:
        return peer(*choice, X, Y, list(LeaveOneGroupOut().split(X, groups=groups)), new)
    outer = LeaveOneGroupOut().split(X, groups=groups)
    return np.vstack([peer_job(choice, X[rest], Y[rest], groups[rest], X[run], False) for rest, run in outer])


def our_job(X, Y, groups, new, nested):
    if nested:
        return fit_ridge(X, X[:, :0], Y, np.bincount(groups).tolist(), ALPHAS, held_out="nested").held_out
    return VoxelwiseRidge(ALPHAS, fit_intercept=False).fit(X, Y, groups=groups).predict(new)


def fastest_peer(X, Y, groups, new):
    """The solver and backend whose time for nine folds, extrapolated from one and two, is least."""
    folds = list(LeaveOneGroupOut().split(X, groups=groups))

    def seconds(choice):
        one, two = (timed(peer, *choice, X, Y, folds[:count], new)[0] for count in (1, 2))
        return one + 8 * max(two - one, one / 10)

    return min(PEERS, key=seconds)


def main(names=()):
    print(
        "| Job | Fastest himalaya | himalaya | brainlm | Ratio | Same predictions "
        "|\n|---|---|---|---|---|---|"
    )
    our_job(*simulate(3, 100, 10), False)
    choices = {}
    for name in names or JOBS:
        n_runs, n_volumes, n_targets, nested = JOBS[name]
        data = simulate(n_runs, n_volumes, n_targets)
        if n_targets not in choices:
            choices[n_targets] = fastest_peer(*simulate(9, 280, n_targets))
        solver, backend = choice = choices[n_targets]
        ours, predicted = timed(our_job, *data, nested)
        theirs, expected = timed(peer_job, choice, *data, nested)
        errors = np.abs(predicted - expected).reshape(-1, n_volumes, n_targets).max(axis=1)
        print(
            f"| {n_runs * n_volumes:,} × {N_FEATURES:,} × {n_targets:,}{', nested' * nested} "
            f"| {solver.__name__}, {backend} | {theirs:.1f} s | {ours:.1f} s | {theirs / ours:.1f}x "
            f"| {np.mean(errors < 1e-3):.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
