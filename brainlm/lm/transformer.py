"""What the families of Hugging Face models share."""

from typing import Any

import numpy as np
import torch

from brainlm.lm.family import Family, Words
from brainlm.lm.loading import load, quiet
from brainlm.lm.network import Network, find_blocks
from brainlm.lm.sources import Source
from brainlm.lm.tokens import Tokenizer
from brainlm.ridge.products import choose_device


class Transformer(Family):
    """A tokenizer and a network, loaded as transformers' class `kind`."""

    kind: str
    network: Network
    tokenizer: Tokenizer

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        self.source = source
        model, self.tokenizer, has_head = load(
            source, self.kind, choose_device(device), getattr(torch, dtype)
        )
        with quiet():
            self.network = Network(model, self._blocks(model), source.location, has_head)

    def _blocks(self, model: Any) -> list[torch.nn.Module]:
        return find_blocks(model, self.source.n_layers, self.source.location)

    def unknown(self, words: Words) -> np.ndarray:
        tokens = self.tokenizer.texts([words])[0]
        return tokens.sum_by_word(tokens.ids == self.tokenizer.pretrained.unk_token_id) > 0

    def embeddings(self, words: Words) -> np.ndarray:
        """The mean input embedding of each word's tokens, as it is written after a space."""
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
        texts = self.tokenizer.texts([[word] for word in distinct], leading_space=True)
        ids = torch.as_tensor(np.concatenate([text.ids for text in texts]), device=self.network.device)
        offsets = torch.as_tensor(np.cumsum([0] + [len(text.ids) for text in texts[:-1]]), device=ids.device)
        table = self.network.model.get_input_embeddings().weight
        vectors = torch.nn.functional.embedding_bag(ids, table, offsets, mode="mean").float().cpu().numpy()
        return vectors[[distinct[word] for word in words]]
