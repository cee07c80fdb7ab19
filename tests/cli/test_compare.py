import numpy as np
import pytest

from brainlm import EncodingModel, LanguageModel
from brainlm.encoding.analysis import gather
from brainlm.encoding.comparison import compare_models, text_scores
from tests.commands import brainlm, read_output
from tests.studies import listening, smooth_noise, story, subject, write_runs
from tests.tiny_models import tiny_model


@pytest.fixture(scope="module")
def other_folder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("other"), seed=1)


def test_the_planted_model_wins(tiny_lm, tiny_folder, other_folder, tmp_path):
    table = write_runs(tmp_path, *listening(tiny_lm))
    models = [str(other_folder), str(tiny_folder), "random:4"]
    options = [each for model in models for each in ("-m", model)]
    assert brainlm("compare", table, *options, "--layers", 1, "--context", 24, "-o", tmp_path / "out") == 0
    scores = read_output(tmp_path / "out/models.tsv").set_index("model")
    assert list(scores.index) == models
    assert scores.r.idxmax() == str(tiny_folder)
    words = read_output(tmp_path / "story7.tsv").word.tolist()
    assert scores.bits_per_word.iloc[1] == pytest.approx(
        tiny_lm.surprisal(words, context=24).mean(), abs=1e-3
    )
    assert np.isnan(scores.bits_per_word.iloc[2])
    pairs = read_output(tmp_path / "out/pairs.tsv")
    np.testing.assert_allclose(
        pairs.difference, scores.r[pairs.model].values - scores.r[pairs.other].values, atol=1e-5
    )
    assert pairs.q[0] < 0.05
    assert "in 1 of 1 region" in (tmp_path / "out/report.html").read_text()
    assert brainlm("compare", table, "-m", tiny_folder, "-o", tmp_path / "alone") == 2


@pytest.mark.parametrize("n_test", [0, 2])
def test_on_noise_few_differences_are_significant(tiny_lm, other_folder, n_test):
    rng, names = np.random.default_rng(0), tuple(map(str, range(500)))
    stories, shared = [story(k) for k in range(5)], [smooth_noise(rng, 120, 500) for _ in range(5)]
    subjects = [
        subject([each + smooth_noise(rng, 120, 500) for each in shared], stories, n_test, f"s{k}", names)
        for k in range(3)
    ]
    results, texts = [], {}
    for lm in (tiny_lm, LanguageModel(other_folder)):
        encoder = EncodingModel(lm, layers=[2])
        results.append(
            gather([result for _, result in encoder.fit_together(subjects)], lm.name, encoder.settings)
        )
        texts[lm.name] = text_scores(encoder, results[-1])
    pairs = compare_models(results, texts).pairs
    significant = (pairs.p < 0.05).groupby(pairs.subject).mean()
    assert list(significant.index) == ["group", "s0", "s1", "s2"]
    assert significant.between(0.005, 0.08).all()
