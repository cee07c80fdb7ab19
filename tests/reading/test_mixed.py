import warnings
from functools import partial

import mixedlm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from brainlm.reading.mixed import fit_mixed
from brainlm.report.reading import reading_sections
from tests.reading_tables import SLOPES, fit, slopes_of, trials


def sleepstudy(**options):
    with warnings.catch_warnings(action="ignore"):
        data = mixedlm.load_sleepstudy()
    days = data["Days"].to_numpy(float)
    design = np.column_stack([np.ones(len(days)), days])
    return fit_mixed(
        design, data["Reaction"].to_numpy(), days, pd.factorize(data["Subject"])[0], None, **options
    )


def test_sleepstudy_gives_the_estimates_of_lme4():
    found = sleepstudy()
    assert found.converged and not found.singular
    assert_allclose(found.estimates, [251.405, 10.467], atol=1e-3)
    assert_allclose(found.se, [6.825, 1.546], atol=1e-3)
    assert_allclose(np.sqrt(np.diag(found.participant_covariance)), [24.741, 5.922], atol=2e-3)
    assert_allclose([found.residual_sd, found.criterion], [25.592, 1743.628], atol=1e-3)


def test_a_search_that_is_cut_short_has_not_converged():
    assert not sleepstudy(max_iterations=1).converged


@pytest.mark.parametrize(
    ("n_participants", "n_words", "share", "slope_sd", "word_sd"),
    [(12, 150, 0.9, 0.3, 0.5), (60, 20, 0.7, 0.3, 0.5), (80, 400, 0.04, 0.3, 0.5), (8, 100, 1, 0, 0)],
    ids=["many words", "many participants", "sparse", "no variance"],
)
def test_crossed_fits_match_mixedlm(n_participants, n_words, share, slope_sd, word_sd):
    rng = np.random.default_rng(1)
    p, w = (pd.factorize(each)[0] for each in np.nonzero(rng.random((n_participants, n_words)) < share))
    x, z = rng.gamma(2, size=n_words)[w], rng.normal(size=len(p))
    y = rng.normal(size=n_participants)[p] + rng.normal(1, slope_sd, n_participants)[p] * x
    y += rng.normal(0, word_sd, n_words)[w] + z + rng.normal(size=len(p))
    ours = fit_mixed(np.column_stack([np.ones(len(y)), x, z]), y, x, p, w)
    with warnings.catch_warnings(action="ignore"):
        table = pd.DataFrame({"y": y, "x": x, "z": z, "p": p, "w": w})
        peer = mixedlm.lmer("y ~ x + z + (1 + x | p) + (1 | w)", table)
    assert ours.converged and ours.singular == peer.isSingular() == (slope_sd == 0)
    assert ours.criterion == pytest.approx(peer.deviance, abs=1e-3)
    assert_allclose(ours.estimates, peer.beta, atol=1e-4)
    assert_allclose(ours.se, np.sqrt(np.diag(peer.vcov())), rtol=2e-3)


def test_planted_effects_come_back_from_shuffled_trials_with_a_tenth_missing():
    result = fit(trials(n_participants=40, slope_sd=0.7))
    assert result.summary["converged"] and result.n_participants == 40
    assert "(1 + surprisal | participant) + (1 | word)" in result.method.formula
    assert_allclose(slopes_of(result), SLOPES, atol=0.4)
    assert_allclose(result.random_effects["value"].iloc[[0, 1, 3, 4]], [30, 0.7, 21, 40], rtol=0.4)
    assert not result.warnings


def test_a_fit_that_did_not_converge_is_not_reported(monkeypatch):
    monkeypatch.setattr("brainlm.reading.effects.fit_mixed", partial(fit_mixed, max_iterations=1))
    result = fit(trials())
    assert result.summary["converged"] is False and result.summary["mixed_model"] is None
    assert "did not converge" in result.warnings[0] and result.random_effects.empty
    assert_allclose(slopes_of(result), SLOPES, atol=0.7)
    assert "REML" not in "".join(section.html for section in reading_sections(result))


def test_a_model_past_the_limit_is_not_tried(monkeypatch):
    monkeypatch.setattr("brainlm.reading.effects.LARGEST_MIXED_MODEL", 10)
    result = fit(trials(n_words=40))
    assert result.method.converged is None and "too many" in result.warnings[0]


def test_words_with_one_reader_each_have_no_intercepts():
    table = trials(n_participants=10, missing=0).query("subject == item")
    result = fit(table, participant="subject")
    assert result.method.converged and "| word" not in result.method.formula
