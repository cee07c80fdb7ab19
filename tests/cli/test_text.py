"""`surprisal`, `extract`, `train` and `probe`."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from brainlm import LanguageModel
from tests.commands import brainlm, read_output
from tests.tiny_models import CORPUS, tiny_model

WORDS = ['"Go', "away", 'now."', "null", "he", "said"]


@pytest.fixture
def run(tiny_folder, tmp_path, capfd):
    """Runs a command on a file with `content`. Returns the printed table, or the message if it is refused."""

    def run(command, name, content, *options, model=tiny_folder, status=0):
        (tmp_path / name).write_text(content, encoding="utf-8")
        capfd.readouterr()
        assert brainlm(*command.split(), tmp_path / name, "-m", model, *options) == status
        printed = capfd.readouterr()
        return printed.err if status else printed.out and read_output(io.StringIO(printed.out))

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("story.txt", '"Go away now."\nnull he said\n'),
        ("words.tsv", "word\n" + "\n".join(WORDS)),
        ("words.tok", "word\tzone\n" + "\n".join(f"{word}\t{n}" for n, word in enumerate(WORDS, 1))),
        ("timed.csv", pd.DataFrame({"Words": WORDS, "Word Onset": range(6)}).to_csv(sep=";", index=False)),
        (
            "timed.json",
            json.dumps({"words": [{"word": w, "start": n, "end": n + 1} for n, w in enumerate(WORDS)]}),
        ),
    ],
)
def test_every_kind_of_file_gives_the_same_surprisal(run, tiny_lm, name, content):
    table = run("surprisal", name, content)
    assert table["word"].tolist() == WORDS
    np.testing.assert_allclose(table["surprisal"], tiny_lm.surprisal(WORDS), atol=1e-4)
    np.testing.assert_allclose(table["entropy"], tiny_lm.entropy(WORDS), atol=1e-4)


def test_prose_that_begins_with_word_is_not_a_table(run):
    assert run("surprisal", "story.txt", "Word, he said\ncame, at last\n")["word"].tolist()[0] == "Word,"


def test_shuffled_and_repeated_rows_keep_their_order_and_columns(run, tiny_lm):
    rows = [(s, c, n, w, "007") for s in "ab" for c in (1, 2) for n, w in enumerate(WORDS[c:], 1)]
    given = pd.DataFrame(rows, columns=["reader", "list", "at", "item_word", "code"]).sample(
        frac=1, random_state=0
    )
    options = (
        "--word",
        "item_word",
        "--by",
        "list",
        "--position",
        "at",
        "--no-boundary-correction",
        "--leading-space",
    )
    table = run("surprisal", "trials.csv", given.to_csv(index=False), *options)
    assert list(table) == [*given, "word", "surprisal", "entropy"]
    assert table["word"].tolist() == given["item_word"].tolist()
    texts = {c: tiny_lm.surprisal(WORDS[c:], boundary_correction=False, leading_space=True) for c in (1, 2)}
    expected = [texts[c][n - 1] for c, n in zip(given["list"], given["at"], strict=True)]
    np.testing.assert_allclose(table["surprisal"], expected, atol=1e-4)


def test_pauses_keep_their_rows_but_are_not_read(run, tiny_lm):
    table = run("surprisal", "timed.tsv", "word\tonset\nI\t0\nsp\t1\nWENT\t2\n")
    first, second = tiny_lm.surprisal(["i", "went"])
    np.testing.assert_allclose(table["surprisal"], [first, np.nan, second], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("word\tposition\na\t1\nb\t3\n", "no row has position 2"),
        ("word\tposition\na\t1\nb\t1\n", "two different words"),
        ("word\tonset\tsection\na\t50\t1\nb\t0\t2\n", "--by section"),
        ("sentence\tid\nA cat sat.\t1\n", "--word"),
        ("text\tid\nA cat sat.\t1\n", "holds sentences"),
        ("word\tid\n", "no rows"),
    ],
)
def test_a_bad_table_is_refused_before_the_model_is_looked_for(run, tmp_path, content, cause):
    message = run("surprisal", "words.tsv", content, model=tmp_path / "absent", status=2)
    assert cause in message
    assert "words.tsv" in message


def test_extract_writes_each_layer_and_a_second_run_needs_no_model(run, tiny_lm, tmp_path, monkeypatch):
    expected, out = tiny_lm.activations(WORDS), tmp_path / "out.npz"
    run("extract", "story.txt", " ".join(WORDS), "-o", out)
    assert list(np.load(out)) == ["words", "layer_0", "layer_1", "layer_2", "layer_3"]
    monkeypatch.delattr("brainlm.lm.sources.Source.load")
    run("extract", "story.txt", " ".join(WORDS), "--layers", "0,2", "-o", out)
    with np.load(out) as saved:
        assert list(saved) == ["words", "layer_0", "layer_2"]
        assert saved["words"].tolist() == WORDS
        np.testing.assert_allclose(saved["layer_2"], expected[2], atol=1e-5)
    assert "0 to 3" in run("extract", "story.txt", "a", "--layers", "4", "-o", out, status=2)
    assert "--layers cannot be 'x': it should be an integer" in run(
        "extract", "story.txt", "a", "--layers", "x", "-o", out, status=2
    )
    assert "exists" in run("extract", "story.txt", "a", "-o", tmp_path / "story.txt", status=2)


def test_a_masked_model_sees_later_words_unless_they_are_timed(run, tmp_path):
    bert = LanguageModel(tiny_model(tmp_path / "bert", "bert"))
    for name, content, whole_text in (
        ("a.txt", "the cat", True),
        ("a.tsv", "word\tonset\nthe\t0\ncat\t1", False),
    ):
        table = run("surprisal", name, content, model=bert.name)
        np.testing.assert_allclose(
            table["surprisal"], bert.surprisal(["the", "cat"], whole_text=whole_text), atol=1e-4
        )


def test_a_trained_model_is_used_by_its_folder(run, tmp_path, capfd):
    (tmp_path / "corpus.txt").write_text(f"{CORPUS}\n" * 3)
    model = tmp_path / "ngram"
    assert brainlm("train", "ngram", tmp_path / "corpus.txt", "-o", model) == 0
    assert {"report.html", "provenance.json"} < {path.name for path in model.iterdir()}
    result = read_output(model / "training.tsv").iloc[0]
    assert result["perplexity"] < result["unigram_perplexity"]
    table = run("probe pairs", "pairs.tsv", "good\tbad\nthe cat sat\tsat cat the\n", model=model)
    assert table["accuracy"].tolist() == [1]
    assert brainlm("probe", "words", "the cat", "--top", 1, "-m", model) == 0
    assert capfd.readouterr().out.split()[2] == "sat"
    assert "no activations" in run("extract", "a.txt", "a", "-o", tmp_path / "a.npz", model=model, status=2)
    assert brainlm("train", "gru", tmp_path / "corpus.txt", "-o", tmp_path / "gru") == 2


def test_sentences_are_scored_line_by_line(run, tiny_lm):
    table = run("probe sentences", "lines.txt", "the cat\n\na dog ran\n")
    np.testing.assert_allclose(
        table["log_probability"], tiny_lm.log_probability(["the cat", "a dog ran"]), atol=1e-4
    )


@pytest.mark.parametrize("header", ["", "# A title\n# First\tSecond\tMean\n", "one\ttwo\trating\n"])
def test_similarity_is_scored_on_the_known_pairs(run, tmp_path, header):
    (tmp_path / "vectors.txt").write_text("cat 1 0\ndog 1 0.1\nfox 1 1\ncar 0 1\n")
    pairs = "cat\tdog\t9\ncat\tfox\t6.5\ncat\tcar\t1\ncat\tgnu\t0\n"
    table = run("probe similarity", "rated.tsv", header + pairs, model=tmp_path / "vectors.txt")
    assert table[["n_pairs", "n_known", "spearman_r"]].to_numpy().tolist() == [[4, 3, 1]]
