"""VoxelwiseRidge against himalaya, on simulated data in float32, refit and prediction included.

``python -m tests.benchmarks.ridge [JOB ...] --peers`` estimates each himalaya solver's time instead.
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV
from himalaya.scoring import l2_neg_loss
from sklearn.model_selection import LeaveOneGroupOut

from brainlm import VoxelwiseRidge
from brainlm.ridge.search import fit_ridge

ALPHAS = np.logspace(1, 8, 20)
N_FEATURES = 3072
# Runs, volumes per run, targets, whether every run is held out in turn, and the peer that --peers found
# fastest at that shape.
JOBS = {
    "wide": (9, 280, 10_000, False, (KernelRidgeCV, "numpy")),
    "few-targets": (9, 280, 200, False, (KernelRidgeCV, "torch")),
    "tall": (20, 300, 200, False, (RidgeCV, "numpy")),
    "nested": (9, 280, 10_000, True, (KernelRidgeCV, "numpy")),
}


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


def folds_of(groups):
    return list(LeaveOneGroupOut().split(groups, groups=groups))


def peer(choice, X, Y, folds, new, score=l2_neg_loss):
    solver, backend = choice
    set_backend(backend)
    # One penalty at a time is up to a fifth faster than its default of all at once.
    model = solver(ALPHAS, cv=folds, solver_params={"n_alphas_batch": 1, "score_func": score})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Each solver recommends the other for some shapes.
        return np.asarray(model.fit(X, Y).predict(new))


def peer_job(choice, X, Y, groups, new, nested):
    """If `nested`, only the first run is held out: every other would take as long again."""
    if nested:
        X, Y, groups, new = X[groups > 0], Y[groups > 0], groups[groups > 0], X[groups == 0]
    return peer(choice, X, Y, folds_of(groups), new)


def our_job(X, Y, groups, new, nested):
    if nested:
        return fit_ridge(X, X[:, :0], Y, np.bincount(groups).tolist(), ALPHAS, held_out="nested").held_out
    return VoxelwiseRidge(ALPHAS, fit_intercept=False).fit(X, Y, groups=groups).predict(new)


def estimate(choice, X, Y, groups, new):
    """A peer's seconds, from one fold and the refit. The fold ends with its last score."""
    folds, moments = folds_of(groups), [time.perf_counter()]

    def score(recorded, predicted):
        losses = l2_neg_loss(recorded, predicted)
        moments.append(time.perf_counter())
        return losses

    seconds = timed(peer, choice, X, Y, folds[:1], new, score)[0]
    return seconds + (len(folds) - 1) * (moments[-1] - moments[0])


def compare_peers(names):
    print("| Job | Solver | Backend | Estimate |\n|---|---|---|---|")
    for name in names or [name for name in JOBS if name != "nested"]:
        data = simulate(*JOBS[name][:3])
        for choice in product((KernelRidgeCV, RidgeCV), ("numpy", "torch")):
            seconds = estimate(choice, *data)
            print(f"| {name} | {choice[0].__name__} | {choice[1]} | {seconds:.0f} s |", flush=True)


def main(names=()):
    print(
        "| Job | Fastest himalaya | himalaya | brainlm | Ratio | Same predictions "
        "|\n|---|---|---|---|---|---|"
    )
    our_job(*simulate(3, 100, 10), False)
    for name in names or JOBS:
        n_runs, n_volumes, n_targets, nested, choice = JOBS[name]
        data = simulate(n_runs, n_volumes, n_targets)
        ours, predicted = timed(our_job, *data, nested)
        theirs, expected = timed(peer_job, choice, *data, nested)
        theirs *= n_runs if nested else 1
        errors = np.abs(predicted[:n_volumes] - expected).max(axis=0)
        print(
            f"| {n_runs * n_volumes:,} × {N_FEATURES:,} × {n_targets:,}{', nested' * nested} "
            f"| {choice[0].__name__}, {choice[1]} | {theirs:.1f} s{', scaled up from one run' * nested} "
            f"| {ours:.1f} s | {theirs / ours:.1f}x | {np.mean(errors < 1e-3):.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    (compare_peers if "--peers" in sys.argv else main)([name for name in sys.argv[1:] if name != "--peers"])
