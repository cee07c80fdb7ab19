"""Banded ridge against himalaya's random search, on simulated float32 data, refit and prediction included."""

import sys
import warnings

import numpy as np
from himalaya.backend import set_backend
from himalaya.kernel_ridge import MultipleKernelRidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut

from brainlm import VoxelwiseRidge
from tests.benchmarks.ridge import timed

ALPHAS = np.logspace(0, 7, 20)
N_RUNS, N_VOLUMES, N_TARGETS, N_TEST = 6, 150, 500, 2000
# Each space's number of columns, and the peer's draws: a fifth of its default, which would only slow it.
JOBS = {"two": ([1024, 4], 20), "four": ([1024, 512, 64, 4], 20)}


def simulate(bands, seed=0):
    """Each target mixes the spaces in its own proportions, from pure noise to r of about 0.7."""
    rng = np.random.default_rng(seed)
    n_rows = N_RUNS * N_VOLUMES + N_TEST
    spaces = [
        rng.standard_normal((n_rows, width), "f4") * np.arange(1, width + 1, dtype="f4") ** -0.4
        for width in bands
    ]
    spaces = [space / np.linalg.norm(space.std(axis=0)) for space in spaces]
    shares = rng.dirichlet(np.full(len(bands), 0.5), N_TARGETS).T * np.linspace(0, 1, N_TARGETS)
    signals = [space @ rng.standard_normal((space.shape[1], N_TARGETS)) for space in spaces]
    Y = np.einsum("bij,bj->ij", signals, shares**0.5) + rng.standard_normal((n_rows, N_TARGETS))
    X, Y = np.hstack(spaces) * 30, Y.astype("f4")
    return X[N_TEST:], Y[N_TEST:], np.repeat(np.arange(N_RUNS), N_VOLUMES), X[:N_TEST], Y[:N_TEST]


def peer(backend, n_iter, bands, X, Y, groups, new):
    set_backend(backend)
    own, other = (np.split(each, np.cumsum(bands)[:-1], axis=1) for each in (X, new))
    model = MultipleKernelRidgeCV(
        "precomputed",
        solver_params={"n_iter": n_iter, "alphas": ALPHAS, "progress_bar": False},
        cv=list(LeaveOneGroupOut().split(X, groups=groups)),
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It recommends another solver for some shapes.
        model.fit(np.stack([space @ space.T for space in own]), Y)
        return np.asarray(model.predict(np.stack([a @ b.T for a, b in zip(other, own, strict=True)])))


def ours(bands, X, Y, groups, new):
    return VoxelwiseRidge(ALPHAS, fit_intercept=False, bands=bands).fit(X, Y, groups=groups).predict(new)


def main(names=()):
    print(
        "| Columns | Fastest himalaya | himalaya | R² | brainlm | R² | Ratio |\n|---|---|---|---|---|---|---|"
    )
    backend = None
    for name in names or JOBS:
        bands, n_iter = JOBS[name]
        *data, truth = simulate(bands)
        if backend is None:
            ours(bands, data[0], data[1][:, :2], *data[2:])
            backend = min(("numpy", "torch"), key=lambda each: timed(peer, each, 2, bands, *data)[0])
        our_time, predicted = timed(ours, bands, *data)
        their_time, expected = timed(peer, backend, n_iter, bands, *data)
        print(
            f"| {' + '.join(map(str, bands))} | {backend}, {n_iter} draws "
            f"| {their_time:.1f} s | {r2_score(truth, expected):.4f} "
            f"| {our_time:.1f} s | {r2_score(truth, predicted):.4f} | {their_time / our_time:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
