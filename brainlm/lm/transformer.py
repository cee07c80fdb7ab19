"""What the families of Hugging Face models share."""

import numpy as np
import torch

from brainlm.data.errors import InputError
from brainlm.lm.family import Family, Words
from brainlm.lm.loading import load, quiet
from brainlm.lm.network import Network, find_blocks
from brainlm.lm.sources import Source


class Transformer(Family):
    """A tokenizer and a network, loaded as transformers' class `kind`."""

    kind: str

    def __init__(self, source: Source, device: torch.device, dtype: torch.dtype) -> None:
        self.source = source
        model, self.tokenizer, self._missing = load(source, self.kind, device, dtype)
        body = model.base_model_prefix + "."
        if absent := sorted(name for name in self._missing if name.startswith(body)):
            raise InputError(
                f"Model {source.location} lacks {len(absent)} of its weights, such as {absent[0]}. "
                "Download or save it again."
            )
        with quiet():
            self.network = Network(model, self._blocks(model))

    def _blocks(self, model: torch.nn.Module) -> list[torch.nn.Module]:
        return find_blocks(model, self.source.n_layers, self.source.location)

    def require_head(self) -> None:
        """Refuses a checkpoint whose output head would be random."""
        if self._missing:
            raise InputError(
                f"Model {self.source.location} was saved without its output head, so it gives activations "
                "but no probabilities. Choose a model that predicts words."
            )

    def embeddings(self, words: Words) -> np.ndarray:
        """The mean input embedding of each word's tokens, as it is written after a space."""
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
        texts = self.tokenizer.texts([[word] for word in distinct], leading_space=True)
        ids = torch.as_tensor(np.concatenate([text.ids for text in texts]), device=self.network.device)
        offsets = torch.as_tensor(np.cumsum([0] + [len(text.ids) for text in texts[:-1]]), device=ids.device)
        table = self.network.model.get_input_embeddings().weight
        vectors = torch.nn.functional.embedding_bag(ids, table, offsets, mode="mean").float().cpu().numpy()
        return vectors[[distinct[word] for word in words]]
