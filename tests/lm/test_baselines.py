import json

import numpy as np
import pytest

from brainlm.data.errors import InputError
from brainlm.lm.model import LanguageModel
from brainlm.lm.probes import minimal_pairs


@pytest.mark.parametrize("head", ["", "3 2\r\n", "\ufeff3 2\n"])
def test_a_vector_file_reads_with_or_without_its_header(tmp_path, head):
    (tmp_path / "v.vec").write_text(
        f"{head}cat 1 2 \r\nParis 3 4e0\n. . . 9 9\ncafé -5 .5\n", encoding="utf-8"
    )
    lm, words = LanguageModel(tmp_path / "v.vec"), ["Cat,", "Paris.", "café", "dog"]
    np.testing.assert_array_equal(lm.activations(words)[0], [[1, 2], [3, 4], [-5, 0.5], [0, 0]])
    assert lm.unknown(words).tolist() == [False, False, False, True]


@pytest.mark.parametrize(("content", "line"), [("once upon a time\n", 1), ("dog 1 2\ncat 1\n", 2)])
def test_a_file_that_is_not_vectors_is_refused(tmp_path, content, line):
    (tmp_path / "v.txt").write_text(content)
    with pytest.raises(InputError, match=f"line {line}"):
        LanguageModel(tmp_path / "v.txt").embeddings(["cat"])


def test_one_hot_words_are_orthonormal_and_rare_ones_are_zero():
    vectors = LanguageModel("onehot:100").embeddings(["the", "of", "The,", "quagga"])
    assert vectors.shape == (4, 100)
    np.testing.assert_array_equal(vectors @ vectors.T, [[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0] * 4])


def test_input_embeddings_are_the_models_own_rows(tiny):
    family = tiny()._family
    rows = family.network.model.get_input_embeddings().weight[family.tokenizer.strings([" symbolised"])[0]]
    activations = LanguageModel(f"embeddings:{tiny().name}").activations(["symbolised", "a", "symbolised"])
    np.testing.assert_allclose(activations[0][[0, 2]], rows.mean(0).expand(2, -1), atol=1e-6)


def test_an_untrained_copy_ignores_the_weights(tiny):
    first, second = (
        LanguageModel(f"untrained:{tiny(seed=seed).name}").surprisal(["the", "cat"]) for seed in (1, 2)
    )
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, tiny(seed=1).surprisal(["the", "cat"]))


@pytest.mark.parametrize("name", ["untrained:random", "chat:onehot", "random:0", "random:x"])
def test_a_name_that_makes_no_sense_is_refused(name):
    with pytest.raises(InputError):
        LanguageModel(name)


def test_a_model_that_cannot_tell_two_sentences_apart_is_at_chance(named):
    assert minimal_pairs(LanguageModel(named("ngram")), ["the quagga"], ["the zebra"]).accuracy == 0.5


def test_gpt2_prefers_grammatical_and_unscrambled_sentences(gpt2, real_data):
    lines = (real_data / "blimp" / "determiner_noun_agreement_1.jsonl").read_text().splitlines()[:150]
    good, bad = ([json.loads(line)[f"sentence_{kind}"] for line in lines] for kind in ("good", "bad"))
    assert minimal_pairs(gpt2, good, bad).accuracy > 0.9
    assert minimal_pairs(gpt2, ["The cat sat on the mat."], ["The on mat sat the cat."]).accuracy == 1
