from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from brainlm.data.errors import InputError
from brainlm.lm import descent
from brainlm.lm.model import LanguageModel
from brainlm.lm.ngram import KneserNey
from brainlm.lm.probes import word_similarity
from brainlm.lm.recurrent import WordNetwork
from brainlm.lm.training import TrainingSettings, hold_out, train
from brainlm.study.training import train_model

CLASSES = [["the", "a"], ["cat", "dog", "fox"], ["saw", "bit", "met"], ["me", "you"]]


def sentences(n, seed=0):
    """Words from each class in turn: the true perplexity is the square root of 6."""
    random = np.random.default_rng(seed)
    return [str(random.choice(words)) for _ in range(n) for words in CLASSES]


def textbook(texts, order, n_vocabulary, discount):
    """Interpolated Kneser-Ney from its definition."""
    padded = [["<s>"] * (order - 1) + text for text in texts]
    counts = {order: Counter(tuple(t[i : i + order]) for t in padded for i in range(len(t) - order + 1))}
    for n in range(order - 1, 0, -1):
        counts[n] = Counter(gram[1:] for gram in counts[n + 1])

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / n_vocabulary
        after = {gram[-1]: count for gram, count in counts[len(history) + 1].items() if gram[:-1] == history}
        if not after:
            return lower
        return (max(after.get(word, 0) - discount, 0) + discount * len(after) * lower) / sum(after.values())

    return probability


TEXT = st.lists(st.integers(0, 4), min_size=1, max_size=30)


@given(st.lists(TEXT, min_size=1, max_size=3), TEXT, st.integers(1, 4))
def test_kneser_ney_matches_the_textbook_and_sums_to_one(texts, new, order):
    model = KneserNey.fit([np.array(text) for text in texts], order, 6, discount=0.7)
    probability, padded = textbook(texts, order, 6, 0.7), ["<s>"] * (order - 1) + new
    table = np.array(
        [[probability(tuple(padded[i : i + order - 1]), w) for w in range(6)] for i in range(len(new))]
    )
    ours = next(model.read([np.array(new)], order))
    np.testing.assert_allclose(ours[:, 0], np.log(table[np.arange(len(new)), new]))
    np.testing.assert_allclose(ours[:, 1], -(table * np.log(table)).sum(1))
    histories = np.random.default_rng(0).integers(7, size=(20, order - 1))
    estimated = KneserNey.fit([np.array(text) for text in texts], order, 6)
    np.testing.assert_allclose(estimated.probabilities(histories).sum(1), 1)


@pytest.mark.parametrize("kind", ["ngram", "lstm", "embeddings"])
def test_a_planted_grammar_is_learned_and_the_saved_model_has_the_reported_perplexity(kind, tmp_path):
    words = sentences(1000)
    training = train_model(kind, [words], tmp_path, n_units=16, n_layers=1, epochs=15)
    assert 0.97 * 6**0.5 < training.perplexity < 0.4 * training.unigram_perplexity
    bits = LanguageModel(tmp_path).surprisal(words[-training.n_held_out_words :])
    assert 2 ** bits.mean() == pytest.approx(training.perplexity, rel=1e-4)
    if kind == "embeddings":
        every = [(word, number) for number, words in enumerate(CLASSES) for word in words]
        pairs = [(a, b, float(i == j)) for a, i in every for b, j in every if a < b]
        learned, one_hot = (LanguageModel(name) for name in (tmp_path, f"onehot:{tmp_path}"))
        assert word_similarity(learned, *zip(*pairs, strict=True)).spearman_r > 0.6
        assert word_similarity(one_hot, *zip(*pairs, strict=True)).spearman_r == 0


def test_the_perplexity_of_many_short_texts_is_that_of_the_saved_model(tmp_path):
    texts = [sentences(1 + number % 5) for number in range(40)]
    training = train_model("lstm", texts, tmp_path, n_units=8, epochs=1, held_out=0.5)
    results = LanguageModel(tmp_path).analyse(hold_out(texts, 0.5)[1], surprisal=True)
    bits = np.concatenate([result["surprisal"] for result in results])
    assert 2 ** bits.mean() == pytest.approx(training.perplexity, rel=1e-4)


@pytest.mark.parametrize("kind", ["ngram", "lstm"])
def test_nothing_is_learned_from_shuffled_words(kind):
    words = np.random.default_rng(0).permutation(sentences(500)).tolist()
    training = train([words], TrainingSettings(kind=kind, n_units=16, epochs=5))
    assert training.perplexity > 0.97 * training.unigram_perplexity


@pytest.mark.parametrize("n_layers", [0, 2])
def test_the_written_out_gradient_is_that_of_the_cross_entropy(n_layers):
    torch.manual_seed(0)
    network = WordNetwork(7, 5, n_layers)
    descent._backward(network, torch.tensor([[1, 2, 3], [4, 0, -1]]))
    hidden = network(torch.tensor([[7, 1, 2], [7, 4, 0]]))[-1].flatten(0, 1)[:5]
    logits = network.projection(hidden) @ network.head_weight.T + network.bias
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([1, 2, 3, 4, 0]))
    for weight, expected in zip(
        network.parameters(), torch.autograd.grad(loss, network.parameters()), strict=True
    ):
        torch.testing.assert_close(weight.grad, expected)


def test_the_seed_decides_the_weights(tmp_path):
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        train_model("lstm", [sentences(20)], tmp_path / name, n_units=4, epochs=1, seed=seed)
    first, second, third = (LanguageModel(tmp_path / name).revision for name in "abc")
    assert first == second != third


def test_unknown_words_are_counted_and_only_shared_vocabularies_are_comparable(named, tmp_path):
    training = train_model("ngram", [[*sentences(30), "zebra", "quagga"]], tmp_path)
    lm = LanguageModel(tmp_path)
    assert training.n_unknown == 2
    assert lm.unknown(["The", "zebra", "cat."]).tolist() == [False, True, False]
    ngram, lstm, gpt2, llama, bert = (
        LanguageModel(named(k)) for k in ("ngram", "lstm", "gpt2", "llama", "bert")
    )
    assert ngram.surprisal_scale == lstm.surprisal_scale
    assert gpt2.surprisal_scale == llama.surprisal_scale
    assert len({each.surprisal_scale for each in (lm, ngram, gpt2, bert)}) == 4


def test_too_little_text_is_refused():
    with pytest.raises(InputError, match="at least 20"):
        train([["a", "b"]], TrainingSettings(kind="lstm"))
    with pytest.raises(InputError, match="--min-count 1"):
        train([[f"w{number}" for number in range(30)]], TrainingSettings(kind="ngram"))
