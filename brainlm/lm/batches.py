"""Lays token sequences out for a forward pass with little waste."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

# Positions per pass. On a CPU, larger activations leave the cache and are fetched afresh from the system.
BATCH_TOKENS = {"cpu": 1024}
ACCELERATOR_TOKENS = 16384
LONGEST_PACKED = 48
_ROW = 128


@dataclass(frozen=True)
class Layout:
    """The model's `inputs`, and for each sequence the `rows` of the flattened batch that hold its tokens."""

    inputs: dict[str, Any]
    rows: list[np.ndarray]


def batch_tokens(device: torch.device) -> int:
    """How many positions to compute in one pass."""
    return BATCH_TOKENS.get(device.type, ACCELERATOR_TOKENS)


def by_length(lengths: dict[int, int], n_tokens: int, pad: bool = True) -> list[list[int]]:
    """Groups the keys into batches of about `n_tokens` positions, padded by at most a fifth if at all."""
    batches: list[list[int]] = []
    width = 0
    for key in sorted(lengths, key=lengths.__getitem__, reverse=True):
        filled = len(batches[-1]) * width if batches else 0
        too_short = (lengths[key] < 0.8 * width and filled > n_tokens / 8) if pad else lengths[key] < width
        if not batches or filled + width > n_tokens or too_short:
            batches.append([])
            width = lengths[key]
        batches[-1].append(key)
    return batches


def by_prefix(sequences: dict[int, list[int]], n_tokens: int) -> list[list[int]]:
    """Groups the keys into batches of about `n_tokens` positions once common prefixes are shared."""
    batches: list[list[int]] = []
    previous: list[int] = []
    filled = n_tokens
    for key in sorted(sequences, key=sequences.__getitem__):
        filled += len(sequences[key]) - _n_shared(previous, sequences[key])
        if filled > 0.9 * n_tokens:
            batches.append([])
            filled = len(sequences[key])
        batches[-1].append(key)
        previous = sequences[key]
    return batches


def padded(sequences: Sequence[Sequence[int]], device: torch.device, mask: bool = False) -> Layout:
    """One sequence a row, padded on the right. A left-to-right model never sees that, and needs no mask."""
    lengths = np.array([len(sequence) for sequence in sequences])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(real.shape, dtype=np.int64)
    ids[real] = np.concatenate(sequences)
    # A mask of ones keeps the fastest attention. Without any, transformers warns if BOS is also its padding.
    inputs = {
        "input_ids": torch.as_tensor(ids, device=device),
        "attention_mask": torch.as_tensor(real | (not mask), device=device).long(),
    }
    return Layout(inputs, [index * lengths.max() + np.arange(n) for index, n in enumerate(lengths)])


def packed(sequences: Sequence[list[int]], device: torch.device, dtype: torch.dtype) -> Layout:
    """Many sequences a row, as a tree in which each shares its common prefix with the one before it."""
    places: list[tuple[int, np.ndarray]] = []
    previous: list[int] = []
    row = filled = width = 0
    columns = np.empty(0, dtype=np.int64)
    for sequence in sequences:
        n_shared = _n_shared(previous, sequence)
        if filled and filled + len(sequence) - n_shared > _ROW:
            row, filled, n_shared = row + 1, 0, 0
        n_new = len(sequence) - n_shared
        columns = np.concatenate([columns[:n_shared], np.arange(filled, filled + n_new)])
        places.append((row, columns))
        previous, filled = sequence, filled + n_new
        width = max(width, filled)
    ids, positions = np.zeros((2, row + 1, width), dtype=np.int64)
    visible = np.tile(np.eye(width, dtype=bool), (row + 1, 1, 1))
    for sequence, (row, columns) in zip(sequences, places, strict=True):
        ids[row, columns], positions[row, columns] = sequence, np.arange(len(sequence))
        visible[row, columns[:, None], columns] = columns[:, None] >= columns
    inputs = {
        "input_ids": torch.as_tensor(ids, device=device),
        "position_ids": torch.as_tensor(positions, device=device),
        "attention_mask": additive(visible[:, None], device, dtype),
    }
    return Layout(inputs, [row * width + columns for row, columns in places])


def additive(visible: np.ndarray, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """An attention mask as transformers takes it: 0 where visible, else the lowest number."""
    hidden = torch.as_tensor(~visible, device=device)
    return torch.zeros(visible.shape, dtype=dtype, device=device).masked_fill_(hidden, torch.finfo(dtype).min)


def _n_shared(first: list[int], second: list[int]) -> int:
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))
