import json

import pytest
from numpy.testing import assert_allclose

from brainlm import sample_folder
from tests.commands import brainlm, read_output
from tests.reading_tables import SLOPES, TERMS, trials, word_means
from tests.tiny_models import tiny_model


def analysed(table, out, *options):
    assert brainlm("reading-times", table, "-o", out, *options) == 0
    effects = read_output(out / "effects.tsv").set_index("term")
    return json.loads((out / "summary.json").read_text()), effects.loc[TERMS]


def test_own_surprisal_needs_no_model_and_gives_the_same_files_twice(tmp_path, capsys):
    trials().to_csv(tmp_path / "trials.csv", index=False)
    for out in ("one", "two"):
        summary, effects = analysed(
            tmp_path / "trials.csv", tmp_path / out, "--rt", "rt", "--surprisal", "bits"
        )
    assert "--participant subject" in capsys.readouterr().err
    assert {"n", "pearson_r", "spearman_r", "delta_loglik", "warnings"} <= set(summary)
    assert {"estimate", "se", "p"} <= set(effects)
    assert_allclose(effects["estimate"], SLOPES, atol=0.7)
    for file in (tmp_path / "one").iterdir():
        assert file.read_bytes() == (tmp_path / "two" / file.name).read_bytes()


def test_several_models_keep_the_first_at_the_top(tiny_folder, tmp_path):
    word_means(n_texts=2, n_words=60).to_csv(tmp_path / "means.csv", index=False)
    other = tiny_model(tmp_path / "other", bos=False)
    options = (
        "--rt",
        "rt",
        "-m",
        tiny_folder,
        "-m",
        other,
        "--entropy",
        "--log",
        "--predictors",
        "position,bits",
    )
    summary, effects = analysed(tmp_path / "means.csv", tmp_path / "out", *options)
    models = read_output(tmp_path / "out" / "models.tsv")
    assert models["model"].tolist() == [str(tiny_folder), str(other)]
    assert summary["n"] == 2 * 57, "the second model cannot score a first word"
    assert_allclose(
        models.loc[0, ["perplexity", "delta_loglik"]].tolist(),
        [summary["perplexity"], summary["delta_loglik"]],
    )
    assert_allclose(models.loc[0, TERMS].tolist(), effects["estimate"])


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "zone 7"), (["--log", "--skipped", "zero"], "logarithm"), (["--unit", "h"], "--unit")],
)
def test_bad_input_is_refused_before_any_model_loads(options, message, tmp_path, capsys):
    word_means().query("zone != 7").to_csv(tmp_path / "means.csv", index=False)
    arguments = tmp_path / "means.csv", "--rt", "rt", "-m", tmp_path / "absent", "-o", tmp_path / "out"
    assert brainlm("reading-times", *arguments, *options) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_natural_stories_give_the_reference_figures(real_data, tmp_path):
    folder = real_data / "natural_stories"
    options = "--rt", "meanItemRT", "--text", folder / "all_stories.tok"
    summary, effects = analysed(folder / "wordinfo_realigned.tsv", tmp_path / "aligned", *options)
    assert_allclose([summary["pearson_r"], summary["spearman_r"]], [0.241, 0.193], atol=0.005)
    # The reference counted frequencies in Google Books, and punctuation in a word's length.
    assert_allclose(effects["estimate"], [1.3, 2.0, 1.5], atol=0.3)
    assert summary["delta_loglik"] == pytest.approx(0.042, abs=0.01) and not summary["warnings"]

    summary, _ = analysed(folder / "processed_wordinfo.tsv", tmp_path / "misaligned", *options)
    assert "next word" in summary["warnings"][0]


def test_the_sample_gives_back_what_was_planted(real_data, tmp_path):
    truth, table = (
        json.loads((sample_folder() / "truth.json").read_text()),
        sample_folder() / "reading_times.tsv",
    )
    summary, effects = analysed(table, tmp_path, "--rt", "rt", "-m", truth["model"]["name"])
    assert table.stat().st_size < 700_000 and "Simulated data" in (tmp_path / "report.html").read_text()
    assert_allclose(effects["estimate"], list(truth["reading_times"]["ms_per_bit"].values()), atol=0.3)
    assert summary["simulated"] and summary["converged"] and not summary["warnings"]
    assert summary["linking_function"] == truth["reading_times"]["linking_function"]
