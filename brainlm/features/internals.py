"""Features from inside the model: other words' activations, other windows, the lens and the heads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from brainlm.data.errors import InputError
from brainlm.features.source import Source
from brainlm.features.store import Text


def forecast(source: Source, texts: Sequence[Text], layer: int, distance: int) -> list[np.ndarray]:
    """The activation of the word `distance` ahead, which the listener has not yet heard."""
    return [
        np.concatenate([values[distance:], np.full_like(values[:distance], np.nan)])
        for values in source.activations(texts, layer)
    ]


def limited(source: Source, texts: Sequence[Text], layer: int, context: int) -> list[np.ndarray]:
    """Activations in windows of `context` tokens."""
    return replace(source, context=context).activations(texts, layer)


def lens(source: Source, texts: Sequence[Text], layer: int) -> list[np.ndarray]:
    """Surprisal when the final norm and the output head are applied to `layer`."""
    return source.store.values(texts, "surprisal", context=source.context, lens=layer)


def attention(
    source: Source, texts: Sequence[Text], name: str, blocks: Sequence[int] = ()
) -> list[np.ndarray]:
    """An output of `LanguageModel.heads`. A pass of the model also keeps the heads' outputs of `blocks`."""

    def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
        return source.store.lm.heads([texts[k] for k in missing], blocks, source.context)

    return source.store.derived_together(texts, name, compute, [{"context": source.context}] * len(texts))


def block_of(layer: int) -> int:
    """The block whose heads belong to a layer. The embedding layer has none, and takes the first block's."""
    return max(layer, 1)


def heads(source: Source, texts: Sequence[Text], layer: int, head: int | None = None) -> list[np.ndarray]:
    """The output of one head of a layer, counted from 1, or of all side by side."""
    blocks = sorted({block_of(each) for each in (layer, *source.layers)})
    outputs = attention(source, texts, f"heads_{block_of(layer)}", blocks)
    n_heads, n_units = outputs[0].shape[1:]
    if head is None:
        return [each.reshape(-1, n_heads * n_units) for each in outputs]
    if head > n_heads:
        raise InputError(f"{source.store.lm.name} has no head {head}. Its heads are 1 to {n_heads}.")
    return [each[:, head - 1] for each in outputs]
