"""The features that take a model's activations and predictions apart."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from brainlm import InputError, LanguageModel, Transcript
from brainlm.features.catalogue import FEATURES
from brainlm.features.rewriting import swapped_copies
from brainlm.features.source import Source
from brainlm.features.store import FeatureStore
from brainlm.features.word_classes import tag_text
from tests.tiny_models import CORPUS, tiny_model

TEXTS = [CORPUS.split(), ["The", "dog", "did", "n't", "run", ",", "zebra."], ["cat"]]


@pytest.fixture
def source(tiny_lm, tmp_path):
    return Source(FeatureStore(tiny_lm, tmp_path), (1, 2), 24)


def values(source, name, texts=TEXTS, layer=2):
    return np.concatenate(FEATURES[name].compute(source, texts, *[layer] * FEATURES[name].layered))


@pytest.mark.parametrize(
    ("whole", "parts"),
    [
        ("activations", ["syntax", "semantics"]),
        ("surprisal", ["class_surprisal", "lexical_surprisal"]),
        ("surprisal", ["cluster_surprisal:4", "within_cluster_surprisal:4"]),
        ("surprisal", ["lens:3"]),
        ("activations", ["context:24"]),
    ],
)
def test_parts_add_up(source, whole, parts):
    pieces = [values(source, name) for name in parts]
    np.testing.assert_allclose(sum(pieces), values(source, whole), atol=1e-4)
    for piece in pieces:
        assert piece.std() > 0.1
        assert whole != "surprisal" or piece.min() > -1e-5


def test_class_surprisal_against_the_whole_distribution(tiny_lm, tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    ids = [tokenizer.bos_token_id, *tokenizer("the cat sat on the mat")["input_ids"]]
    with torch.no_grad():
        logits = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)(torch.tensor([ids])).logits
    p = logits[0].softmax(-1).numpy()
    classes = np.arange(len(tokenizer)) % 5
    spaced = np.array([token[0] == "Ġ" for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))])
    expected = []
    for k, token in enumerate(ids[1:]):
        begins = spaced | (np.arange(len(spaced)) == tokenizer.eos_token_id) if k else ~spaced
        expected.append(p[k, (classes == classes[token]) & (spaced == bool(k))].sum() / p[k, begins].sum())
    [bits] = tiny_lm.class_surprisal([CORPUS.split()[:6]], classes)
    np.testing.assert_allclose(bits, -np.log2(expected), atol=1e-4)


def test_swaps_keep_function_words_classes_and_spelling(source):
    sentence = 'The old man didn\'t see an owl, but he was walking slowly to the "houses" with Mary.'
    text = sentence.split()
    copies = swapped_copies(source, text)
    content = {"old", "man", "see", "owl,", "walking", "slowly", '"houses"', "Mary."}
    for copy in copies:
        assert {word for word, other in zip(text, copy, strict=True) if word != other} == content
        assert copy[6][0] in "aeiou" and copy[6][-1] == "," and copy[-1].istitle() and copy[-3][0] == '"'
    assert np.mean([np.equal(tag_text(copy, "en"), tag_text(text, "en")) for copy in copies]) > 0.9


def test_syntax_is_the_mean_over_the_copies(source):
    read = [source.store.lm.activations(copy, [1], 24)[1] for copy in swapped_copies(source, TEXTS[0])]
    np.testing.assert_allclose(values(source, "syntax", TEXTS[:1], 1), np.mean(read, axis=0), atol=1e-4)


def test_classes_from_a_column(source):
    words, times = ["the", "cat", "was", "seen", "dog", "ran"], np.arange(6)

    def knowing(tags):
        told = Transcript(words, times, times, {"pos": np.array(tags.split())})
        return replace(source, class_column="pos").knowing([told])

    for tags in ("DT NN VB VB NN VB", "DET NOUN AUX VERB NOUN VERB"):
        assert swapped_copies(knowing(tags), words)[0] == ["the", "dog", "was", "ran", "cat", "seen"]
    assert not np.allclose(*(values(knowing(t), "syntax", [words]) for t in (tags, "X NN X X NN X")))
    with pytest.raises(InputError, match="no content word"):
        swapped_copies(knowing("1 2 3 4 5 6"), words)


@pytest.mark.parametrize("name", ["syntax", "shuffled", "cluster_surprisal:4"])
def test_random_features_follow_the_seed_and_the_text_alone(source, name, tmp_path):
    first = values(source, name)
    afresh = replace(source, store=FeatureStore(source.store.lm, tmp_path / "other"))
    np.testing.assert_allclose(values(afresh, name, TEXTS[1:]), first[len(TEXTS[0]) :], atol=1e-4)
    assert not np.allclose(values(replace(source, seed=1), name), first, atol=1e-2)
    assert not np.allclose(values(replace(source, context=8), name), first, atol=1e-2)


def test_a_shuffled_word_keeps_its_row(tmp_path):
    source = Source(FeatureStore(LanguageModel("random:8"), tmp_path))
    np.testing.assert_array_equal(values(source, "shuffled", layer=0), values(source, "activations", layer=0))


def test_forecast_stops_at_the_end_of_a_text(source):
    ahead, now = values(source, "forecast:2", TEXTS[1:]), values(source, "activations", TEXTS[1:])
    np.testing.assert_array_equal(ahead[:5], now[2:7])
    assert np.isnan(ahead[5:]).all()


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama"])
def test_heads_against_the_plain_model(architecture, tmp_path):
    folder = tiny_model(tmp_path, architecture)
    lm, words = LanguageModel(folder), CORPUS.split()[:8]
    before = lm.surprisal(words)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(" ".join(words))["input_ids"]]])
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    with torch.no_grad():
        read = plain(ids, output_attentions=True, use_cache=True)
    weights = torch.cat(read.attentions).numpy()[:, :, 1:]
    np.testing.assert_allclose(lm.attention(words), weights, atol=1e-5)
    [heads] = lm.heads([words], [2])
    carried = read.past_key_values.layers[1].values[0].numpy()
    outputs = weights[1] @ np.repeat(carried, 4 // len(carried), axis=0)
    np.testing.assert_allclose(heads["heads_2"], outputs.swapaxes(0, 1), atol=1e-4)
    last = weights[:, :, -1, 1:].reshape(12, 8)
    last /= last.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(heads["attention_distance"][-1], last @ np.arange(8)[::-1], atol=1e-4)
    np.testing.assert_allclose(heads["attention_entropy"][-1], -(last * np.log2(last)).sum(axis=1), atol=1e-4)
    np.testing.assert_array_equal(lm.surprisal(words), before)


@pytest.mark.parametrize("name", ["attention_entropy", "head:2", "class_surprisal", "lens:1", "context:4"])
def test_later_words_change_nothing(source, name):
    np.testing.assert_allclose(values(source, name, [TEXTS[0][:40]]), values(source, name)[:40], atol=1e-4)


def test_a_model_without_attention_is_refused(tmp_path):
    with pytest.raises(InputError, match="attention layer"):
        LanguageModel(tiny_model(tmp_path, "mamba")).attention(["the", "cat"])
