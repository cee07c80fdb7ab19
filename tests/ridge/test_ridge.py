import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from brainlm import InputError, VoxelwiseRidge
from brainlm.ridge import path as path_module
from brainlm.ridge.leak import Leak
from brainlm.ridge.path import RidgePath, inner_pairs
from brainlm.ridge.products import lower_gram, matmul
from brainlm.ridge.search import fit_ridge

ALPHAS = np.logspace(-1, 5, 13)


def problem(n_samples, n_features, n_targets=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features)) * np.geomspace(1, 0.05, n_features) + 3
    signal = (X - 3) @ rng.normal(size=(n_features, n_targets))
    return X, signal / signal.std() * np.geomspace(0.05, 5, n_targets) + rng.normal(size=signal.shape) + 7


def refit(X, fixed, Y, train, alpha):
    """Predictions for all rows from the normal equations."""
    design = np.hstack([X, fixed])
    penalty = np.diag([alpha] * X.shape[1] + [0.0] * fixed.shape[1])
    return design @ np.linalg.solve(design[train].T @ design[train] + penalty, design[train].T @ Y[train])


def slow_losses(X, fixed, Y, groups, validated, excluded=-1):
    def loss(group, alpha):
        errors = Y - refit(X, fixed, Y, ~np.isin(groups, [group, excluded]), alpha)
        return np.square(errors[groups == group]).sum(axis=0)

    return np.array([sum(loss(group, alpha) for group in validated) for alpha in ALPHAS])


@parametrize_with_checks([VoxelwiseRidge()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(
    sizes=st.lists(st.integers(6, 30), min_size=3, max_size=11),
    n_features=st.sampled_from([1, 5, 40, 90]),
    n_controls=st.integers(0, 2),
)
def test_every_shortcut_equals_refitting(sizes, n_features, n_controls):
    X, Y = problem(sum(sizes), n_features, 3)
    fixed = np.column_stack([np.ones(len(X)), np.random.default_rng(1).normal(size=(len(X), n_controls))])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    path = RidgePath(torch.tensor(X), torch.tensor(fixed), sizes, torch.tensor(ALPHAS), nested=True)
    losses = path.losses(torch.tensor(Y)).numpy()
    np.testing.assert_allclose(losses[-1], slow_losses(X, fixed, Y, groups, range(len(sizes))), rtol=1e-6)
    inner = [b for a, b in inner_pairs(len(sizes)) if a == 0]
    np.testing.assert_allclose(losses[0], slow_losses(X, fixed, Y, groups, inner, excluded=0), rtol=1e-6)
    choice = torch.tensor([0, 4, 9])
    held_out = path.held_out(torch.tensor(Y), choice.expand(len(sizes), -1)).numpy()
    weights = torch.cat(path.weights(torch.tensor(Y), choice)).numpy()
    for target, alpha in enumerate(ALPHAS[choice]):
        slow = refit(X, fixed, Y, groups != 1, alpha)
        np.testing.assert_allclose(held_out[groups == 1, target], slow[groups == 1, target], atol=1e-6)
        slow = refit(X, fixed, Y, groups >= 0, alpha)
        np.testing.assert_allclose(np.hstack([X, fixed]) @ weights[:, target], slow[:, target], atol=1e-6)


@pytest.mark.parametrize("shape", [(600, 60), (480, 200), (200, 180), (120, 400)])
@pytest.mark.parametrize("duplicated", [False, True])
def test_float32_matches_scikit_learn(shape, duplicated, monkeypatch):
    monkeypatch.setattr(path_module, "_FLOAT64_SIZE", 0)
    X, Y = problem(shape[0] + 30, shape[1], n_targets=1100)
    if duplicated:
        X[:, shape[1] // 2 :] = X[:, : shape[1] // 2]
    new, X, Y = X[:30], X[30:], Y[30:]
    groups = np.random.default_rng(0).permutation(np.arange(len(X)) % 4)
    ridge = VoxelwiseRidge(ALPHAS).fit(X.astype("f4"), Y.astype("f4"), groups=groups)
    best = ALPHAS[slow_losses(X, np.ones((len(X), 1)), Y, groups, range(4)).argmin(axis=0)]
    assert np.mean(ridge.alpha_ == best) > 0.99
    expected = Ridge(ridge.alpha_, solver="svd").fit(X, Y).predict(new)
    np.testing.assert_allclose(ridge.predict(new.astype("f4")), expected, atol=5e-3)


def test_tiny_penalties_on_redundant_float32_features(monkeypatch):
    monkeypatch.setattr(path_module, "_FLOAT64_SIZE", 0)
    X, Y = problem(80, 30)
    X = (np.tile(X, 4) * 100).astype("f4")
    predictions = VoxelwiseRidge([1e-3]).fit(X, Y).predict(X)
    np.testing.assert_allclose(
        predictions, Ridge(1e-3, solver="svd").fit(X.astype(float), Y).predict(X), atol=1e-2
    )


def test_default_groups_are_five_contiguous_blocks_and_the_intercept_is_optional():
    X, Y = problem(103, 20)
    groups = np.repeat(range(5), [21, 21, 21, 20, 20])
    ridge = VoxelwiseRidge(ALPHAS, fit_intercept=False).fit(X, Y)
    best = ALPHAS[slow_losses(X, np.ones((103, 0)), Y, groups, range(5)).argmin(axis=0)]
    np.testing.assert_array_equal(ridge.alpha_, best)
    np.testing.assert_allclose(ridge.coef_, Ridge(best, fit_intercept=False).fit(X, Y).coef_, atol=1e-8)


@pytest.mark.parametrize("bands", [None, [1, 59]])
def test_a_held_out_block_has_no_say_in_its_own_prediction(bands):
    X, Y = problem(200, 60)
    changed = Y.copy()
    changed[:50] = np.random.default_rng(5).normal(size=(50, 12)) * 9
    one, other = (
        fit_ridge(X, np.ones((200, 1)), values, [50] * 4, ALPHAS, bands=bands, held_out="nested").held_out
        for values in (Y, changed)
    )
    np.testing.assert_allclose(one[:50], other[:50], atol=1e-7)
    assert not np.allclose(one[50:], other[50:])


def test_one_column_does_not_drown_beside_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 301))
    Y = 0.5 * X[:, :1] + rng.normal(size=(700, 8))
    banded = VoxelwiseRidge(bands=[1, 300]).fit(X[:300], Y[:300])
    assert (
        banded.score(X[300:], Y[300:])
        > 0.15
        > 2 * VoxelwiseRidge().fit(X[:300], Y[:300]).score(X[300:], Y[300:])
    )
    scale = np.repeat(banded.alpha_[:, 0] ** -0.5, [1, 300])
    expected = Ridge(1.0).fit(X[:300] * scale, Y[:300, 0]).predict(X * scale)
    np.testing.assert_allclose(banded.predict(X)[:, 0], expected, atol=1e-8)


def cut_run(n_features):
    """Four blocks of 30 rows with nuisance signals across them, and the slow fit without some blocks."""
    X, Y = problem(120, n_features, 3)
    groups, time = np.repeat(range(4), 30), np.linspace(0, np.pi, 120)
    spike, motion = np.eye(120)[7], np.random.default_rng(1).normal(size=(120, 3))
    nuisance = np.linalg.qr(np.column_stack([np.cos(np.outer(time, range(5))), spike, motion]))[0]

    def cleaned(values, left_out=()):
        rows = ~np.isin(groups, left_out)
        return values[rows] - nuisance[rows] @ np.linalg.lstsq(nuisance[rows], values[rows], rcond=1e-9)[0]

    def weights(left_out, alpha=ALPHAS[5]):
        return Ridge(alpha, fit_intercept=False).fit(cleaned(X, left_out), cleaned(Y, left_out)).coef_.T

    return X, Y, groups, nuisance, cleaned, weights


@pytest.mark.parametrize("n_features", [4, 150])
def test_nuisance_signals_are_refitted_in_every_fold(n_features):
    X, Y, groups, nuisance, cleaned, weights = cut_run(n_features)
    path = RidgePath(torch.tensor(X), torch.tensor(nuisance), [30] * 4, torch.tensor(ALPHAS), True, 9)
    losses = path.losses(torch.tensor(Y))[:, 5]
    outer = [cleaned(Y - X @ weights([group]))[groups == group] for group in range(4)]
    np.testing.assert_allclose(losses[-1], np.square(outer).sum(axis=(0, 1)), rtol=1e-5)
    # Block 0 has no part in its inner folds, not even in their cleaning.
    inner = [cleaned(Y - X @ weights([0, group]), [0])[groups[30:] == group] for group in (1, 2, 3)]
    np.testing.assert_allclose(losses[0], np.square(inner).sum(axis=(0, 1)), rtol=1e-4)


@pytest.mark.parametrize("n_features", [4, 150])
@pytest.mark.parametrize("rotating", [False, True])
def test_what_cleaning_brings_from_a_block_is_predicted_without_it(n_features, rotating):
    X, Y, groups, nuisance, cleaned, weights = cut_run(n_features)
    shares = np.array([nuisance[groups == k].T @ X[groups == k] for k in range(4)])
    leak = Leak(cleaned(X), nuisance, shares, rotating)
    fit = fit_ridge(cleaned(X), nuisance, Y, [30] * 4, ALPHAS[5:6], n_nuisance=9, leak=leak, held_out="plain")
    for own in ([0], [2]) if rotating else ([],):
        leaked = sum(shares[k] @ (weights(own) - weights([*own, k])) for k in range(4))
        rows = np.isin(groups, own or groups)
        expected = cleaned(X) @ weights(own) + nuisance @ leaked
        np.testing.assert_allclose(fit.held_out[rows], expected[rows], atol=1e-3)


def test_a_control_confined_to_one_block_is_refused():
    X, Y = problem(60, 5)
    fixed = np.column_stack([np.ones(60), np.arange(60) < 10])
    with pytest.raises(InputError, match="only one or two runs"):
        fit_ridge(X, fixed, Y, [20] * 3, ALPHAS)


def test_batches_shrink_when_the_device_runs_out_of_memory(monkeypatch):
    X, Y = problem(60, 5)
    expected, held_out = (
        fit_ridge(X, np.ones((60, 1)), Y, [20] * 3, ALPHAS, held_out="nested"),
        RidgePath.held_out,
    )

    def limited(path, targets, choice):
        if targets.shape[1] > 4:
            raise torch.OutOfMemoryError
        return held_out(path, targets, choice)

    monkeypatch.setattr(RidgePath, "held_out", limited)
    fit = fit_ridge(X, np.ones((60, 1)), Y, [20] * 3, ALPHAS, held_out="nested")
    np.testing.assert_allclose(fit.held_out, expected.held_out)
    np.testing.assert_array_equal(fit.alphas, expected.alphas)


def test_fast_products_equal_plain_ones():
    torch.manual_seed(0)
    left, right = torch.randn(700, 300), torch.randn(300, 400)
    for a, b in [
        (left, right),
        (left, right[:, ::2]),
        (right.T, left.T),
        (right.T, left.T[:, :90]),
        (left[:, :200], right[:200, 50:]),
    ]:
        torch.testing.assert_close(matmul(a, b), a @ b, atol=1e-3, rtol=0)
    torch.testing.assert_close(lower_gram(left).tril(), (left @ left.T).tril(), atol=1e-3, rtol=0)


def test_an_unpenalised_column_of_zeros_gets_no_weight():
    X, Y = problem(200, 10)
    fixed = np.column_stack([np.zeros(200), X[:, :2], np.ones(200)])
    with_zeros, without = (fit_ridge(X[:, 2:], each, Y, [50] * 4, ALPHAS) for each in (fixed, fixed[:, 1:]))
    np.testing.assert_allclose(with_zeros.weights, np.insert(without.weights, 8, 0, axis=0), atol=1e-8)
