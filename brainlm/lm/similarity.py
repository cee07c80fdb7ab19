"""Embeddings that say how close two texts are in meaning."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from brainlm.lm import batches
from brainlm.lm.sources import find_transformer
from brainlm.ridge.products import choose_device, within_memory

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class TextEmbedder:
    """A text encoder whose last layer is averaged over tokens. The weights load on first use.

    A text is cut at the model's longest window: 512 tokens for the default.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_EMBEDDER, device: str | None = None) -> None:
        self.name = os.fspath(model)
        self.device = device
        self._source = find_transformer(self.name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    @cached_property
    def revision(self) -> str:
        """Changes whenever the weights or the tokenizer do."""
        return self._source.revision()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from brainlm.lm.loading import load

        model, tokenizer, _ = load(self._source, "AutoModel", choose_device(self.device), torch.float32)
        backend = tokenizer.pretrained.backend_tokenizer
        backend.enable_truncation(self._source.max_context)
        return model, backend

    def embed(self, texts: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Unit vectors of the texts, (n_texts, n_units), and of each one's tokens, (n_tokens, n_units).

        Special tokens count in a text's mean, but are not among its tokens. Equal texts are read once.
        """
        model, backend = self._loaded
        distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        encodings = backend.encode_batch_fast(list(distinct))
        sentences = np.zeros((len(distinct), model.config.hidden_size), dtype=np.float32)
        tokens = [sentences[:0]] * len(distinct)

        @torch.inference_mode()
        def read(batch: Sequence[int]) -> list[tuple[int, np.ndarray]]:
            layout = batches.padded([encodings[index].ids for index in batch], model.device, mask=True)
            hidden = model(**layout.inputs).last_hidden_state.flatten(0, 1).cpu().numpy()
            return [(index, hidden[rows]) for index, rows in zip(batch, layout.rows, strict=True)]

        lengths = {index: len(encoding) for index, encoding in enumerate(encodings) if len(encoding)}
        for batch in batches.by_length(lengths, batches.batch_tokens(model.device)):
            for done in within_memory(read, batch):
                for index, hidden in done:
                    sentences[index] = _unit(hidden.mean(0))
                    tokens[index] = _unit(hidden[np.equal(encodings[index].special_tokens_mask, 0)])
        order = [distinct[text] for text in texts]
        return sentences[order], [tokens[index] for index in order]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
