import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from brainlm.data.errors import InputError
from brainlm.lm.model import LanguageModel
from brainlm.lm.windows import Windows
from tests.tiny_models import CORPUS, END, tiny_model

STORY = CORPUS.split()[:50]


def plain(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


def slowly(folder, words, context):
    """One pass of the unchanged model for each token: layers 0 to 2, and the distribution before it."""
    model, tokenizer = plain(folder)
    pieces = [
        tokenizer.encode(" " * (i > 0) + word, add_special_tokens=False) for i, word in enumerate(words)
    ]
    ids, edges = np.concatenate(pieces).tolist(), np.cumsum([0, *map(len, pieces)])
    layers, distributions = [], []
    for position in range(len(ids)):
        window = [tokenizer.bos_token_id, *ids[Windows.of(context).start(position) : position + 1]]
        assert len(window) <= context
        output = model(torch.tensor([window]), output_hidden_states=True)
        layers.append([hidden[0, -1].numpy() for hidden in output.hidden_states[:3]])
        distributions.append(output.logits[0, -2].log_softmax(0).numpy() / np.log(2))
    distributions = np.array(distributions)
    surprisal = -np.add.reduceat(distributions[np.arange(len(ids)), ids], edges[:-1])
    entropy = -(2**distributions * distributions).sum(1)[edges[:-1]]
    return np.array(layers), edges, surprisal, entropy


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "gemma2", "granite", "opt", "bloom"])
def test_windows_match_the_unchanged_model(tiny, architecture):
    lm, words = tiny(architecture), [*STORY[:25], "symbolised", "home"]
    layers, edges, surprisal, entropy = slowly(lm.name, words, 16)
    result = next(
        lm.analyse([words], layers=[0, 1, 2], surprisal=True, context=16, boundary_correction=False)
    )
    for layer in range(3):
        np.testing.assert_allclose(result[f"layer_{layer}"], layers[edges[1:] - 1, layer], atol=1e-4)
    np.testing.assert_allclose(result["surprisal"], surprisal, atol=1e-4)
    np.testing.assert_allclose(result["entropy"], entropy, atol=1e-4)
    means = [part.mean(0) for part in np.split(layers[:, 2], edges[1:-1])]
    np.testing.assert_allclose(lm.activations(words, [2], 16, pooling="mean")[2], means, atol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "bloom", "mamba", "openai-gpt"])
def test_sentences_that_share_prefixes_match_the_unchanged_model(tiny, architecture):
    random = np.random.default_rng(0)
    sentences = [" ".join(random.choice(STORY[:3], size=n)) for n in random.integers(1, 12, size=60)]
    model, tokenizer = plain(tiny(architecture).name)
    ids = [torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(sentence)]) for sentence in sentences]
    losses = [
        torch.nn.functional.cross_entropy(model(i[None]).logits[0, :-1], i[1:], reduction="sum") for i in ids
    ]
    np.testing.assert_allclose(tiny(architecture).log_probability(sentences), -np.array(losses), atol=1e-4)


@pytest.mark.parametrize("options", [{"adds_bos": True}, {"padding_side": "left"}])
def test_the_tokenizers_own_bos_and_padding_change_nothing(tiny, options):
    texts = [STORY[:2], STORY[:9], STORY]
    results = [lm.analyse(texts, surprisal=True, context=16) for lm in (tiny(), tiny(**options))]
    for usual, other in zip(*results, strict=True):
        np.testing.assert_allclose(usual["surprisal"], other["surprisal"], atol=1e-4)


def test_windows_begin_with_the_token_that_the_tokenizer_puts_first(tmp_path):
    """XGLM's tokenizer has a BOS token, but begins every text with another."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(tmp_path, adds_bos=True))
    expected = LanguageModel(tmp_path).surprisal(STORY)
    tokenizer.bos_token = "~"
    tokenizer.save_pretrained(tmp_path)
    np.testing.assert_allclose(LanguageModel(tmp_path).surprisal(STORY), expected)


def test_a_window_never_grows_until_longrope_changes_its_positions(tiny):
    lm = tiny("phi3")
    assert lm.max_context == 32
    np.testing.assert_allclose(lm.surprisal(STORY)[:10], lm.surprisal(STORY[:10]), atol=1e-4)


def test_a_bos_that_is_also_the_padding_brings_no_warning(tiny, monkeypatch):
    lm = tiny(pad_token=END)
    lm.surprisal(["a"])
    said = []
    monkeypatch.setattr(transformers.modeling_utils.logger, "warning_once", said.append)
    lm.activations(STORY)
    assert not said


def test_the_vocabulary_does_not_grow_without_a_pad_token(tiny):
    list(tiny().analyse([STORY[:2], STORY], surprisal=True))
    tokenizer = tiny()._family.tokenizer.pretrained
    assert tokenizer.pad_token is None
    assert len(tokenizer) == len(plain(tiny().name)[1]) == tiny()._family.network.n_vocabulary


def test_without_bos_only_the_first_word_is_missing(tiny):
    result = next(tiny("openai-gpt", bos=False).analyse([STORY], layers=[1], surprisal=True, context=16))
    for name in ("surprisal", "entropy"):
        assert np.flatnonzero(np.isnan(result[name])).tolist() == [0]
    assert np.isfinite(result["layer_1"]).all()


def test_the_boundary_correction_on_planted_probabilities(tiny, monkeypatch):
    lm = tiny()
    network, (the, a, cat, letter) = (
        lm._family.network,
        lm._family.tokenizer.strings(["the", " a", " cat", "x"]),
    )
    rows = torch.zeros(3, network.n_vocabulary)
    rows[0, the + cat] = torch.tensor([0.5, 0.5])
    rows[1, a + cat + letter] = torch.tensor([0.5, 0.3, 0.2])
    rows[2, cat + letter] = torch.tensor([0.4, 0.6])
    monkeypatch.setattr(network, "logits", lambda hidden: rows.log())
    np.testing.assert_allclose(lm.surprisal(["the", "a"], boundary_correction=False), [1, 1], atol=1e-5)
    np.testing.assert_allclose(lm.surprisal(["the", "a"]), [-np.log2(0.8), 2], atol=1e-5)
    assert lm.entropy(["the", "a"])[0] == pytest.approx(1)


def test_splitting_off_clitics_and_punctuation_keeps_the_total(tiny):
    split = tiny().surprisal(["he", "'s", "(", "home", ")", ",", "now"])
    joined = tiny().surprisal(["he's", "(home),", "now"])
    np.testing.assert_allclose(np.add.reduceat(split, [0, 2, 6]), joined, atol=1e-4)


def test_the_last_layer_comes_before_the_final_norm_and_the_lens_applies_it_once(tiny):
    lm, (model, tokenizer) = tiny(), plain(tiny().name)
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode("the cat sat")]])
    hidden = model(ids, output_hidden_states=True).hidden_states
    last = torch.tensor(lm.activations(STORY[:3])[3])
    torch.testing.assert_close(model.transformer.ln_f(last), hidden[3][0, 1:], atol=1e-4, rtol=0)
    np.testing.assert_array_equal(lm.surprisal(STORY, lens=3), lm.surprisal(STORY))
    logits = model.lm_head(model.transformer.ln_f(hidden[1][0, :-1]))
    expected = torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="none") / np.log(2)
    np.testing.assert_allclose(
        lm.surprisal(STORY[:3], lens=1, boundary_correction=False), expected, atol=1e-4
    )


def test_a_half_precision_checkpoint_is_computed_in_float32_unless_asked(tiny):
    lm = tiny("gpt_neox", dtype="float16")
    exact = lm.surprisal(STORY[:8], boundary_correction=False)
    np.testing.assert_allclose(exact, slowly(lm.name, STORY[:8], 128)[2], atol=1e-4)
    fast = LanguageModel(lm.name, dtype="bfloat16").surprisal(STORY[:8], boundary_correction=False)
    assert 1e-4 < np.abs(fast - exact).max() < 0.5


def test_a_chat_model_reads_the_text_as_a_users_message(named):
    model, tokenizer = plain(named("chat:gpt2").removeprefix("chat:"))
    ids = torch.tensor(tokenizer.encode("<|endoftext|>user\nthe cat sat"))
    loss = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, -4:-1], ids[-3:], reduction="sum")
    assert LanguageModel(named("chat:gpt2")).log_probability(["the cat sat"])[0] == pytest.approx(
        -loss.item(), abs=1e-4
    )
    with pytest.raises(InputError, match="no chat template"):
        LanguageModel(f"chat:{named('gpt2')}").surprisal(["a"])


def test_deeper_blocks_do_not_run(tiny):
    calls = []
    with tiny()._family.network.blocks[1].register_forward_hook(lambda *_: calls.append(1)):
        tiny().activations(STORY, [1])
        assert not calls
        tiny().activations(STORY, [2])
        assert calls


def test_batches_shrink_when_the_device_runs_out_of_memory(tiny, monkeypatch):
    lm, texts = tiny(), [STORY[first : first + 9] for first in range(9)]
    expected = [result["surprisal"] for result in lm.analyse(texts, surprisal=True)]
    layers = lm._family.network.layers

    def small_device(*arguments, **inputs):
        if inputs["input_ids"].numel() > room:
            raise torch.OutOfMemoryError
        return layers(*arguments, **inputs)

    monkeypatch.setattr(lm._family.network, "layers", small_device)
    room = 30
    np.testing.assert_allclose(
        [each["surprisal"] for each in lm.analyse(texts, surprisal=True)], expected, atol=1e-4
    )
    room = 3
    with pytest.raises(InputError, match="shorter --context"):
        lm.surprisal(STORY)


@pytest.mark.parametrize("layer", [0, 4])
def test_heads_are_refused_for_a_layer_without_any(tiny, layer):
    with pytest.raises(InputError, match=f"ayer {layer}"):
        next(tiny().heads([STORY], [layer]))


@pytest.mark.parametrize("words", ["a string", ["a", ""], ["a", None]])
def test_what_is_not_a_list_of_words_is_refused(tiny, words):
    with pytest.raises(InputError):
        tiny().surprisal(words)


def test_gpt2_matches_the_natural_stories_reference(gpt2, real_data):
    path = real_data / "natural_stories" / "gpt2_reference.tsv"
    reference = pd.read_csv(path, sep="\t", quoting=3, keep_default_na=False).query("item in (2, 8)")
    texts = [story["word"].tolist() for _, story in reference.groupby("item")]
    for corrected, column in (True, "surprisal_corrected"), (False, "surprisal_plain"):
        results = gpt2.analyse(texts, surprisal=True, boundary_correction=corrected)
        np.testing.assert_allclose(
            np.concatenate([r["surprisal"] for r in results]), reference[column], atol=0.01
        )


def test_gpt2_matches_another_labs_published_values(gpt2, real_data):
    published = pd.read_csv(real_data / "sap" / "items_filler.gpt2.csv", keep_default_na=False)
    texts = [sentence["word"].tolist() for _, sentence in published.groupby("item", sort=False)]
    results = gpt2.analyse(texts, surprisal=True, boundary_correction=False, leading_space=True)
    ours = np.concatenate([result["surprisal"] for result in results])
    np.testing.assert_allclose(ours, published["sum_surprisal_base2"], atol=0.01)
