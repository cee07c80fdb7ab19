import numpy as np
import torch
import transformers

from brainlm.lm.similarity import TextEmbedder


def test_batched_embeddings_equal_the_plain_model_on_each_text(tiny):
    folder = tiny("bert").name
    texts = ["the cat", "i went home and she said that", "", "the cat", "the dog"]
    sentences, tokens = TextEmbedder(folder).embed(texts)
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text, sentence, rows in zip(texts, sentences, tokens, strict=True):
        hidden = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach()
        np.testing.assert_allclose(sentence, torch.nn.functional.normalize(hidden.mean(0), dim=0), atol=1e-5)
        np.testing.assert_allclose(rows, torch.nn.functional.normalize(hidden[1:-1], dim=1), atol=1e-5)


def test_a_paraphrase_is_closer_than_an_unrelated_sentence(real_data):
    texts = ["I drove home.", "I took the car back.", "Tea is hot."]
    first, paraphrase, other = TextEmbedder().embed(texts)[0]
    assert first @ paraphrase > first @ other + 0.2
