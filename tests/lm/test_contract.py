"""What holds for every family of models."""

import pickle

import numpy as np
import pytest

from brainlm.data.errors import InputError
from brainlm.lm.model import LanguageModel
from brainlm.lm.sources import FAMILIES
from tests.tiny_models import CORPUS

KINDS = [
    *(
        "gpt2",
        "llama",
        "bloom",
        "bert",
        "t5",
        "bart",
        "ngram",
        "lstm",
        "embeddings",
        "onehot",
        "random",
        "glove",
    ),
    *("untrained:gpt2", "untrained:lstm", "embeddings:bert", "chat:gpt2", "onehot:ngram"),
]
STORY = CORPUS.split()[:50]
ODD = [
    "symbolised",
    "hasn't",
    "long-bearded",
    "café",
    "🙂",
    "-",
    "我",
    "喜欢",
    "猫",
    "<|endoftext|>",
    ".",
    ")",
]


@pytest.fixture(scope="module", params=KINDS)
def lm(request, named):
    return LanguageModel(named(request.param))


def everything(lm, texts, **options):
    return list(lm.analyse(texts, layers=lm.layers, surprisal=lm.has_surprisal, **options))


def assert_same(first, second, rows=slice(None)):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name][rows], second[name][rows], atol=1e-4, err_msg=name)


def test_every_family_is_covered(named):
    assert {LanguageModel(named(kind))._source.family for kind in KINDS} == set(FAMILIES)


@pytest.mark.parametrize("whole_text", [False, True])
def test_one_finite_row_per_word(lm, whole_text):
    texts = [ODD, STORY, ["a"], [], ["x" * 300, "y"]]
    for words, result in zip(texts, everything(lm, texts, context=16, whole_text=whole_text), strict=True):
        expected = {f"layer_{layer}" for layer in lm.layers} | (
            {"surprisal", "entropy"} if lm.has_surprisal else set()
        )
        assert set(result) == expected
        for name, values in result.items():
            assert len(values) == len(words)
            assert np.isfinite(values).all()
            assert (values.ndim, values.dtype) == (2, np.float32) if "layer" in name else (values >= 0).all()


@pytest.mark.parametrize("batch_size", [2, 7])
def test_a_text_gives_the_same_alone_as_in_a_batch(lm, batch_size):
    texts = [STORY[:2], STORY[:9], STORY[:4], STORY[3:12], STORY[:2], ODD, STORY][:batch_size]
    for words, together in zip(texts, everything(lm, texts), strict=True):
        assert_same(together, everything(lm, [words])[0])


@pytest.mark.parametrize("context", [None, 16])
def test_later_words_never_change_earlier_ones(lm, context):
    changed = [*STORY[:39], "dog", *STORY[40:]]
    first, second = everything(lm, [STORY, changed], context=context)
    assert_same(first, second, slice(39))
    assert any(not np.allclose(first[name][39], second[name][39]) for name in first)


def test_upper_case_texts_are_read_in_lower_case(lm):
    assert_same(*everything(lm, [["I", "WENT", "HOME"], ["i", "went", "home"]]))
    if lm.has_surprisal:
        np.testing.assert_allclose(*lm.log_probability(["I WENT HOME", "i went home"]), atol=1e-4)


def test_it_gives_what_it_has_and_refuses_the_rest(lm):
    if lm.layers:
        vectors = lm.embeddings(["the", "cat", "the"])
        np.testing.assert_array_equal(vectors[0], vectors[2])
        assert list(lm.activations(STORY[:3])) == list(lm.layers)
    else:
        with pytest.raises(InputError, match="no activations"):
            lm.activations(STORY)
    if lm.has_surprisal:
        short, long, empty = lm.log_probability(["the cat", "the cat sat on the mat and the dog ran", ""])
        assert long < short < empty == 0
        probabilities = [probability for _, probability in lm.likely_words(["the"], n=10**6)]
        assert probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) == pytest.approx(1, abs=1e-4)
    else:
        with pytest.raises(InputError, match="no probabilities"):
            lm.surprisal(STORY)
    if not lm.left_to_right:
        with pytest.raises(InputError, match="cannot decode"):
            lm.prefix_tree(0)
    with pytest.raises(InputError, match=r"no (layer|activations)"):
        lm.activations(STORY, [lm.n_layers + 1])
    assert not lm.unknown(["the"]).any()


def test_a_pickled_copy_has_no_weights_and_gives_the_same(lm):
    before = everything(lm, [STORY[:5]])[0]
    pickled = pickle.dumps(lm)
    copy = pickle.loads(pickled)
    assert len(pickled) < 10_000
    assert copy.revision == lm.revision
    assert_same(everything(copy, [STORY[:5]])[0], before)


def test_different_models_have_different_revisions(named):
    revisions = [LanguageModel(named(kind)).revision for kind in KINDS]
    revisions += [LanguageModel(name).revision for name in ("random:5", "onehot:5")]
    revisions.append(LanguageModel(named("gpt2"), dtype="bfloat16").revision)
    assert len(set(revisions)) == len(revisions)
