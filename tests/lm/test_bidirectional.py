import numpy as np
import pytest
import torch
import transformers

from brainlm.data.errors import InputError
from brainlm.lm.masked import N_OPEN_MASKS
from brainlm.lm.model import LanguageModel

WORDS = ["the", "cat", "sang", "on", "the", "mat"]


def plain(folder, kind):
    """The unchanged model, its tokenizer, and the tokens before, of and after each word."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pieces = [
        tokenizer.encode(" " * (i > 0) + word, add_special_tokens=False) for i, word in enumerate(WORDS)
    ]
    parts = [(sum(pieces[:i], []), piece, sum(pieces[i + 1 :], [])) for i, piece in enumerate(pieces)]  # noqa: RUF017
    assert len(pieces[2]) > 1
    return kind.from_pretrained(folder).requires_grad_(False), tokenizer, parts


@pytest.mark.parametrize("whole_text", [False, True])
def test_a_masked_model_matches_one_pass_for_each_token(tiny, whole_text):
    model, tokenizer, parts = plain(tiny("bert").name, transformers.AutoModelForMaskedLM)
    result = next(tiny("bert").analyse([WORDS], layers=[3], surprisal=True, whole_text=whole_text))

    def run(ids):
        return model(
            torch.tensor([[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]]), output_hidden_states=True
        )

    for index, (left, word, right) in enumerate(parts):
        hidden = run(left + word + right * whole_text).hidden_states[3][0, len(left + word)]
        np.testing.assert_allclose(result["layer_3"][index], hidden, atol=1e-4)
        mask, nats = [tokenizer.mask_token_id], 0
        for n, token in enumerate(word):
            ids = left + word[:n] + mask * (len(word) - n) + (right if whole_text else mask * N_OPEN_MASKS)
            nats -= run(ids).logits[0, 1 + len(left) + n].log_softmax(0)[token].item()
        assert result["surprisal"][index] == pytest.approx(float(nats) / np.log(2), abs=1e-4)
    if whole_text:
        total = tiny("bert").log_probability([" ".join(WORDS)])[0]
        assert total == pytest.approx(-np.log(2) * result["surprisal"].sum(), abs=1e-4)


@pytest.mark.parametrize("whole_text", [False, True])
def test_t5_matches_one_pass_for_each_word(tiny, whole_text):
    model, tokenizer, parts = plain(tiny("t5").name, transformers.AutoModelForSeq2SeqLM)
    assert tiny("t5").n_layers == 6
    result = next(tiny("t5").analyse([WORDS], layers=[2, 5], surprisal=True, whole_text=whole_text))
    gap, end = [tokenizer.convert_tokens_to_ids("<extra_id_0>")], [tokenizer.eos_token_id]
    for index, (left, word, right) in enumerate(parts):
        read = model.encoder(
            torch.tensor([left + word + right * whole_text + end]), output_hidden_states=True
        )
        np.testing.assert_allclose(
            result["layer_2"][index], read.hidden_states[2][0, len(left + word) - 1], atol=1e-4
        )
        ids, labels = torch.tensor([left + gap + right * whole_text + end]), torch.tensor([gap + word + end])
        guess = model(ids, labels=labels, output_hidden_states=True)
        np.testing.assert_allclose(result["layer_5"][index], guess.decoder_hidden_states[2][0, -1], atol=1e-4)
        nats = torch.nn.functional.cross_entropy(guess.logits[0, 1:-1], torch.tensor(word), reduction="sum")
        assert result["surprisal"][index] == pytest.approx(float(nats) / np.log(2), abs=1e-4)


def test_a_model_that_mixes_tokens_by_convolution_gives_the_same_in_a_batch(tiny):
    lm = tiny("convbert")
    together = next(lm.analyse([WORDS, [*WORDS, "and"]], layers=[3], whole_text=True))["layer_3"]
    np.testing.assert_allclose(together, lm.activations(WORDS, whole_text=True)[3], atol=1e-4)


def test_the_whole_text_lets_later_words_count(tiny):
    first, second = (
        tiny("bert").activations(["the", word], [2], whole_text=True)[2] for word in ("cat", "dog")
    )
    assert not np.allclose(first[0], second[0], atol=1e-3)


def test_a_gap_is_filled_from_both_sides_by_masked_models_only(tiny):
    likely = dict(tiny("bert").likely_words(["the"], ["sat"], n=10**6))
    bits = tiny("bert").surprisal(["the", "cat", "sat"], whole_text=True)[1]
    assert likely["cat"] == pytest.approx(2**-bits, rel=1e-3)
    with pytest.raises(InputError, match="only the next word"):
        tiny().likely_words(["the"], ["sat"])


def test_an_encoder_saved_without_its_head_gives_no_probabilities(tiny, tmp_path):
    transformers.AutoModel.from_pretrained(tiny("bert").name).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny("bert").name).save_pretrained(tmp_path)
    lm = LanguageModel(tmp_path)
    np.testing.assert_allclose(lm.activations(WORDS)[3], tiny("bert").activations(WORDS)[3], atol=1e-5)
    with pytest.raises(InputError, match="without its output head"):
        lm.surprisal(WORDS)
