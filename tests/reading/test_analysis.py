import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from brainlm import InputError, fit_reading_times
from brainlm.report.reading import reading_sections
from tests.reading_tables import SLOPES, TERMS, fit, slopes_of, trials, word_means


def test_planted_slopes_and_the_same_numbers_as_a_refit_of_the_words_table():
    result = fit(word_means())
    assert_allclose(slopes_of(result), SLOPES, atol=0.35)
    summary = result.summary
    assert (summary["n"], summary["warnings"], summary["held_out"]) == (1980, [], "texts")
    assert summary["delta_loglik_low"] > 0 and summary["p_gain"] < 0.001

    words, terms = result.words.query("used"), result.effects["term"][1:]
    peer = smf.ols(f"rt ~ {' + '.join(terms)}", words).fit()
    assert_allclose(result.effects["estimate"][1:], peer.params[terms])
    assert summary["pearson_r"] == pytest.approx(stats.pearsonr(words["surprisal"], words["rt"]).statistic)
    assert summary["spearman_r"] == pytest.approx(stats.spearmanr(words["surprisal"], words["rt"]).statistic)
    assert np.polyfit(result.bins["surprisal"], result.bins["effect"], 1)[0] == pytest.approx(3, abs=0.6)
    assert np.polyfit(result.curve["surprisal"], result.curve["spline"], 1)[0] == pytest.approx(6, abs=0.6)


def test_noise_shows_nothing():
    result = fit(word_means(slopes=(0,)))
    assert result.summary["p_gain"] > 0.05 and result.linking_function is None and not result.warnings
    assert "does not reliably improve" in reading_sections(result)[0].html


def test_lags_come_from_the_text_and_never_cross_texts():
    table = word_means(n_texts=3, n_words=60)
    whole = fit(table).words
    table.loc[[10, 11, 70, 71], "rt"] = [np.nan, 0, 9000, -1]
    result = fit(table.drop(index=[30, 60]).sample(frac=1, random_state=0), text=table.drop(columns="rt"))
    assert_frame_equal(result.words[TERMS], whole[TERMS])
    assert_allclose(whole["surprisal_lag2"], table.groupby("item")["bits"].shift(2))
    assert result.exclusions["n"].tolist() == [2, 1, 0, 1, 5, 0]
    assert result.n == 178 - 9 and not result.method.whole_texts


def test_the_order_of_rows_changes_nothing():
    table = trials(n_participants=8, n_words=40)
    one, other = fit(table), fit(table[::-1])
    assert one.summary == other.summary
    assert_frame_equal(one.effects, other.effects)


def test_limits_apply_to_trials_and_skips_can_count_as_zero():
    table = trials(n_participants=8, n_words=40, missing=0).sort_values(
        "zone", ascending=False, ignore_index=True
    )
    table.loc[:2, "rt"] = [0, 50, 3500]
    assert fit(table).exclusions["n"].tolist()[:4] == [0, 1, 1, 1]
    assert fit(table, skipped="zero", min_rt=0, max_rt=4000).exclusions["n"][:4].sum() == 0
    assert "outliers" in fit(table, max_rt=400).warnings[-1]


def test_log_times_give_slopes_in_both_units():
    table = word_means()
    result = fit(table.assign(rt=np.exp(5 + table["rt"] / 400)), log=True)
    assert_allclose(slopes_of(result, "log_estimate"), slopes_of(fit(table)) / 400)
    typical = stats.gmean(result.words.query("used")["rt"])
    assert_allclose(slopes_of(result), slopes_of(result, "log_estimate") * typical)
    assert result.effects["estimate"][0] == pytest.approx(typical)


def test_own_predictors_of_words_trials_and_participants():
    table = trials(n_words=60)
    rng = np.random.default_rng(0)
    table["order"], table["group"] = rng.random(len(table)), np.where(table["subject"] % 2, "young", "old")
    table["letters"] = table["word"].str.len()
    table["rt"] += 50 * table["order"] - 100 * (table["group"] == "young") + 2 * table["zone"]
    result = fit(table, predictors=["order", "group", "position", "letters"])
    effects = result.effects.set_index("term")
    planted = pd.Series({"order": 50, "group[young]": -100, "position": 2})
    assert (abs(effects["estimate"] - planted) / effects["se"]).max() < 3
    assert effects["p"][planted.index].max() < 0.01 and effects["df"]["group[young]"] < 20
    assert "letters" not in effects.index and "letters" in result.notes[-1]


def test_a_predictor_that_holds_the_effect_takes_the_gain_away():
    table = word_means(slopes=(0,))
    table["cause"] = table["bits"] + np.random.default_rng(0).normal(0, 2, len(table))
    table["rt"] += 4 * table["cause"]
    assert fit(table).summary["p_gain"] < 0.01 < 0.05 < fit(table, predictors=["cause"]).summary["p_gain"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("linear", lambda bits: bits),
        ("probability", lambda bits: -25 * 2**-bits),
        ("power 2", lambda bits: bits**2 / 15),
        ("spline", lambda bits: -2 * abs(bits - 5).clip(0, 6)),
    ],
)
def test_each_linking_function_is_picked_on_its_own_data(name, link, seed):
    assert fit(word_means(seed, n_words=400, link=link)).linking_function == name


@pytest.mark.parametrize("make", [word_means, trials])
def test_times_moved_up_by_one_row_give_a_warning(make):
    table = make()
    moved = table.drop(columns="rt").merge(
        table.drop(columns=["word", "bits"]).eval("zone = zone - 1"), how="left"
    )
    assert not fit(table).warnings
    assert "next word" in fit(moved).warnings[0]


def test_a_small_effect_of_the_next_word_is_ordinary():
    table = word_means(noise=5)
    table["rt"] += table.groupby("item")["bits"].shift(-1).fillna(0)
    result = fit(table)
    assert result.next_word[1] < 0.001 and not result.warnings


def test_models_read_whole_texts_and_are_compared_on_the_same_words(tiny_lm):
    table = word_means(n_texts=3, n_words=80, noise=5)
    texts = [words.tolist() for _, words in table.groupby("item")["word"]]
    bits, entropy = (np.concatenate(list(map(f, texts))) for f in (tiny_lm.surprisal, tiny_lm.entropy))
    table["rt"] += 30 * stats.zscore(entropy)
    table.loc[100, "bits"] = np.nan
    result = fit(table.sample(frac=1, random_state=0), models=tiny_lm, entropy=True)
    assert_allclose(result.words["surprisal"], bits, atol=1e-3)
    assert result.models["model"].tolist() == [tiny_lm.name, "bits"] and result.n == 240 - 6 - 3
    assert_allclose(
        result.models["perplexity"], 2 ** np.array([np.delete(bits, 100).mean(), table["bits"].mean()]), 1e-3
    )
    assert result.models["vs_first"][1] > 0
    assert result.summary["delta_loglik_entropy"] > 0.2 and "entropy_lag2" in set(result.effects["term"])
    assert "Sources of surprisal" in [section.title for section in reading_sections(result)]


def test_small_and_exact_tables_still_give_a_result():
    for table in (
        word_means(n_texts=1, n_words=24),
        word_means(noise=0),
        word_means().eval("bits = 2 + 3 * (bits > 4)"),
    ):
        result = fit(table)
        json.dumps(result.summary, allow_nan=False)
        assert np.isfinite(slopes_of(result)).all() and reading_sections(result)


def test_words_stay_text_in_the_report():
    table = word_means(n_words=30)
    table.loc[5, "word"] = "<script>"
    page = "".join(section.html for section in reading_sections(fit(table)))
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_a_wrong_language_gives_a_warning():
    table = word_means(n_words=30)
    assert "--language" in fit(table.assign(word=table["word"] + "qx")).warnings[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (word_means(n_texts=1, n_words=12), {}, "10 words can be analysed"),
        (word_means().assign(rt=300), {}, "every time is the same"),
        (word_means().assign(bits=3), {}, "is constant"),
        (word_means(), {"predictors": ["bits"]}, "follows exactly"),
        (word_means(), {"entropy": True}, "needs a language model"),
        (word_means(), {"language": "xx"}, "No word frequencies"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(InputError, match=message):
        fit_reading_times(table, "rt", surprisal=["bits"], **options)
