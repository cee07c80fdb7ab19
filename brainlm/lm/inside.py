"""Looks inside a left-to-right network: its predictions by class of token, and its attention heads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from brainlm.data.errors import InputError
from brainlm.lm import batches
from brainlm.lm.family import BITS, Analysis, Words
from brainlm.lm.left_to_right import BOUNDARY, OPENING, LeftToRight
from brainlm.lm.loading import quiet
from brainlm.lm.network import Network, hooked
from brainlm.lm.predictions import summarise

# What architectures call the layer that mixes the heads' outputs.
_MIXERS = ("c_proj", "o_proj", "out_proj", "dense")


class Inside:
    """Reads with a family's network, in that family's windows."""

    def __init__(self, family: LeftToRight) -> None:
        self.source, self.network = family.source, family.network
        self.tokenizer, self.prefix = family.tokenizer, family.prefix
        self._family = family

    def vocabulary(self) -> list[str]:
        """Every token as text, without its space."""
        return [self.tokenizer.spell(token, False) for token in range(self.network.n_vocabulary)]

    def class_surprisal(self, texts: Sequence[Words], classes: np.ndarray, context: int) -> list[Analysis]:
        """For each text, ``class_surprisal`` (n_words,) bits, for the class of each word's first token.

        `classes` (n_vocabulary,) numbers the tokens' classes from 0. Like a word's surprisal, it is given
        that a word begins there, so it is never the larger of the two.
        """
        network, last = self.network, self.source.n_layers
        labels = 2 * classes.astype(np.int64)
        labels[sorted(self.tokenizer.space_initial)] += 1
        members = nn.functional.one_hot(torch.as_tensor(labels, device=network.device))
        boundaries = self._family.boundary_classes
        columns = torch.cat([boundaries, members.float()], dim=1)
        tokenised = self.tokenizer.texts(texts)
        predictions = [np.full((len(tokens.ids), 2 + columns.shape[1]), np.nan) for tokens in tokenised]
        for pieces, layout in self._family.padded_batches(tokenised, context):
            hidden = network.layers([last], **layout.inputs)[last]
            for piece, rows in zip(pieces, layout.rows, strict=True):
                opening = np.isin(piece.predicted, tokenised[piece.text].edges[:-1])
                before = piece.predicted[opening]
                predictions[piece.text][before] = summarise(
                    network.logits,
                    hidden,
                    rows[piece.offset + before - 1],
                    piece.targets[opening],
                    network.n_vocabulary,
                    columns,
                )
        results = []
        for tokens, predicted in zip(tokenised, predictions, strict=True):
            first = tokens.edges[:-1]
            own = labels[tokens.ids[first]]
            log_probability = predicted[first, 2 + boundaries.shape[1] + own]
            if self.tokenizer.space_initial:
                begins = np.where(tokens.spaced[:-1], predicted[first, BOUNDARY], 0.0)
                begins[0] = predicted[0, BOUNDARY if own[0] % 2 else OPENING]
                log_probability -= begins
            results.append({"class_surprisal": -BITS * log_probability})
        return results

    def heads(self, texts: Sequence[Words], layers: Sequence[int], context: int) -> list[Analysis]:
        """For each text, at each word's last token: ``heads_<k>`` (n_words, n_heads, n_head_units) for each
        of `layers`, and ``attention_entropy`` (bits) and ``attention_distance`` (tokens) as
        (n_words, n_layers * n_heads).

        The last two describe attention within the recent tokens that every window offers, without BOS.
        Otherwise they would rise and fall with a word's place in its window.
        """
        windows = self._family.windows(context)
        reach = windows.capacity - windows.stride + 1
        tokenised = self.tokenizer.texts(texts)
        parts: list[dict[int, dict[str, np.ndarray]]] = [{} for _ in texts]
        for pieces, layout in self._family.padded_batches(tokenised, context):
            weights, outputs = self._attend(layout, layers)
            for row, piece in enumerate(pieces):
                ends = tokenised[piece.text].edges[1:] - 1
                places = piece.offset + ends[(ends >= piece.first) & (ends < piece.stop)]
                keys = np.arange(weights.shape[-1])
                distance = (places[:, None] - keys).astype(np.float32)
                near = weights[row][:, :, places] * ((distance < reach) & (keys >= len(self.prefix)))
                near = near.reshape(weights.shape[1] * weights.shape[2], *distance.shape)
                near /= np.maximum(near.sum(axis=-1, keepdims=True), 1e-30)
                parts[piece.text][piece.first] = {
                    "attention_entropy": -(near * np.log2(np.maximum(near, 1e-30))).sum(axis=-1).T,
                    "attention_distance": (near * distance).sum(axis=-1).T,
                    **{f"heads_{layer}": values[row, places] for layer, values in outputs.items()},
                }
        return [
            {name: np.concatenate([part[first][name] for first in sorted(part)]) for name in part[0]}
            for part in parts
        ]

    def attention(self, words: Words) -> np.ndarray:
        """(n_layers, n_heads, n_words, 1 + n_words): what each word's last token gives to the start of the
        window (BOS or a chat template), and then to each word."""
        [tokens] = self.tokenizer.texts([words])
        ids = self.prefix + tokens.ids.tolist()
        if len(ids) > min(self.source.max_context, 256):
            raise InputError(f"{len(ids)} tokens are too many for a picture of attention. Give one sentence.")
        weights = self._attend(batches.padded([ids], self.network.device), ())[0][0]
        rows = weights[:, :, len(self.prefix) + tokens.edges[1:] - 1]
        start, text = np.split(rows, [len(self.prefix)], axis=-1)
        by_word = np.add.reduceat(text, tokens.edges[:-1], axis=-1)
        return np.concatenate([start.sum(axis=-1, keepdims=True), by_word], axis=-1)

    @torch.inference_mode()
    def _attend(
        self, layout: batches.Layout, layers: Sequence[int]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """Weights (n_rows, n_layers, n_heads, n_tokens, n_tokens), and the heads' outputs at `layers`."""
        network, mixers = self.network, self._mixers()
        assert isinstance(network, Network)
        outputs: dict[int, Tensor] = {}

        def keep(layer: int, mixer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            outputs[layer] = inputs[0].float().cpu()

        hooks = (mixers[layer - 1].register_forward_pre_hook(partial(keep, layer)) for layer in layers)
        with hooked(hooks), _plain_attention(network):
            read = network.model.base_model(**layout.inputs, use_cache=False, output_attentions=True)
        weights = torch.stack(read.attentions, dim=1).float().cpu().numpy()
        n_rows, _, n_heads, n_tokens, _ = weights.shape
        return weights, {
            k: each.numpy().reshape(n_rows, n_tokens, n_heads, -1) for k, each in outputs.items()
        }

    def _mixers(self) -> list[nn.Module]:
        mixers = [
            module
            for block in getattr(self.network, "blocks", ())
            for name, module in block.named_modules()
            if name.rpartition(".")[2] in _MIXERS and ("attn" in name or "attention" in name)
        ]
        if len(mixers) != self.source.n_layers:
            raise InputError(
                f"{self.source.location} does not have one plain attention layer in each block. "
                "Choose a model that does, such as GPT-2, Pythia or Llama."
            )
        return mixers


@contextmanager
def _plain_attention(network: Network) -> Iterator[None]:
    """The fast kernels never form the attention weights."""
    usual = network.model.get_correct_attn_implementation(None)
    with quiet():
        network.model.set_attn_implementation("eager")
        try:
            yield
        finally:
            network.model.set_attn_implementation(usual)
