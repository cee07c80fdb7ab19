import numpy as np
import pytest
import torch

from brainlm.data.errors import InputError
from brainlm.lm.model import LanguageModel

WORDS = ["the", "cat", "sat", "on", "don't", "symbolised", "house", "café", "i", "'ll", ","]


def search(lm, layer, context, n_steps, words=WORDS, width=4):
    """A random beam search. Returns the tree and each survivor's words, activations and log-probabilities."""
    random = np.random.default_rng(0)
    tree = lm.prefix_tree(layer, context)
    beam = [(tree.root, [], [], [])]
    for step in range(n_steps):
        parents = [beam[index] for index in random.integers(len(beam), size=2 * width)]
        chosen = random.choice(words[:4] if step == 0 else words, size=len(parents)).tolist()
        extension = tree.extend([parent[0] for parent in parents], chosen)
        rows = zip(
            parents, extension.nodes, chosen, extension.activations, extension.log_probability, strict=True
        )
        beam = [(node, [*p[1], word], [*p[2], row], [*p[3], value]) for p, node, word, row, value in rows][
            :width
        ]
        tree.keep([each[0] for each in beam])
    return tree, [
        (words, torch.stack(rows).numpy(), torch.stack(values).numpy()) for _, words, rows, values in beam
    ]


def assert_matches_plain_reading(lm, layer, context, n_steps, words=WORDS[:-2]):
    _, survivors = search(lm, layer, context, n_steps, words)
    for text, activations, log_probability in survivors:
        expected = lm.activations(text, [layer], context)[layer]
        np.testing.assert_allclose(activations, expected, atol=1e-4 * max(1, np.abs(expected).max() / 10))
        plain = -np.log(2) * lm.surprisal(text, context=context, boundary_correction=False)
        known = np.isfinite(plain)
        np.testing.assert_allclose(log_probability[known], plain[known], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "opt", "gemma2", "bloom"])
@pytest.mark.parametrize(("layer", "context"), [(2, 16), (3, 5)])
def test_cached_equals_uncached_over_many_windows(tiny, architecture, layer, context):
    assert_matches_plain_reading(tiny(architecture), layer, context, 20)


def test_a_model_that_swallows_the_cache_is_still_read_rightly(tiny):
    lm = LanguageModel(tiny().name)
    model = lm._family.network.model
    forward = model.forward
    model.forward = lambda **inputs: forward(**inputs | {"cache": None})
    assert_matches_plain_reading(lm, 2, 16, 10)


def test_a_model_without_bos_can_be_searched(tiny):
    assert_matches_plain_reading(tiny(bos=False), 0, 12, 15)


def test_gpt2_cached_equals_uncached(gpt2):
    assert_matches_plain_reading(gpt2, 8, 16, 16)


def test_clitics_and_punctuation_attach_as_in_a_text(tiny):
    lm, words = tiny(), ["i", "ll", "go", ",", "he", "'s", "(", "so", ")"]
    tree = lm.prefix_tree(2)
    node = tree.root
    for word in words:
        extension = tree.extend([node], [word])
        node = extension.nodes[0]
    np.testing.assert_allclose(extension.activations[0], lm.activations(words)[2][-1], atol=1e-4)


def test_next_log_probabilities_are_normalised_and_agree_with_extend(tiny):
    tree = tiny().prefix_tree(1)
    nodes = tree.extend([tree.root] * 2, ["the", "a"]).nodes
    following = tree.next_log_probabilities(nodes, tree.first_tokens(["cat", "dog"]))
    torch.testing.assert_close(following.diag(), tree.extend(nodes, ["cat", "dog"]).log_probability)
    everything = torch.arange(tiny()._family.network.n_vocabulary)
    torch.testing.assert_close(tree.next_log_probabilities(nodes, everything).exp().sum(1), torch.ones(2))


def test_equal_continuations_are_computed_once(tiny):
    tree = tiny().prefix_tree(1)
    node = tree.extend([tree.root], ["the"]).nodes[0]
    before = tree.n_forward_tokens
    tree.extend([node] * 3, ["cat", "cat", "dog"])
    assert tree.n_forward_tokens == before + 2


def test_memory_does_not_grow_with_the_text(tiny):
    tree, _ = search(tiny(), 1, 16, 150)
    assert tree.n_stored_tokens <= 4 * 16


def test_a_freed_node_is_refused(tiny):
    tree = tiny().prefix_tree(1)
    kept, freed = tree.extend([tree.root] * 2, ["the", "a"]).nodes
    tree.keep([kept])
    with pytest.raises(ValueError, match="freed"):
        tree.extend([freed], ["cat"])


@pytest.mark.parametrize("architecture", ["bert", "t5"])
def test_bidirectional_models_are_refused_before_they_load(tiny, architecture):
    lm = LanguageModel(tiny(architecture).name)
    with pytest.raises(InputError, match="left-to-right"):
        lm.prefix_tree(1)
    assert "_family" not in vars(lm)


@pytest.mark.parametrize("kind", ["lstm", "embeddings", "chat:gpt2"])
def test_other_left_to_right_models_can_be_searched(named, kind):
    lm = LanguageModel(named(kind))
    assert_matches_plain_reading(lm, lm.n_layers, 8, 20)


def test_an_ngram_can_be_searched_without_activations(named):
    lm = LanguageModel(named("ngram"))
    for text, activations, log_probability in search(lm, None, None, 110)[1]:
        assert activations.shape == (110, 0)
        np.testing.assert_allclose(log_probability, -np.log(2) * lm.surprisal(text), atol=1e-4)
    with pytest.raises(InputError, match="no activations"):
        lm.prefix_tree(0)
