"""Fits a word-level network by stochastic gradient descent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from brainlm.data.progress import Progress
from brainlm.lm import batches
from brainlm.lm.predictions import summarise
from brainlm.lm.recurrent import WordNetwork
from brainlm.lm.windows import Windows
from brainlm.ridge.products import choose_device, linear, matmul

if TYPE_CHECKING:
    from brainlm.lm.training import TrainingSettings

_PIECE, _BATCH_WORDS = 32, 512
_EPOCHS, _FEWEST_STEPS = 6, 400


def fit_network(
    texts: Sequence[np.ndarray],
    validation: Sequence[np.ndarray],
    n_vocabulary: int,
    settings: "TrainingSettings",
    device: str | None,
    progress: Progress,
) -> tuple[WordNetwork, list[float]]:
    """The network at its best epoch on `validation`, and its perplexity there after each epoch."""
    recurrent = settings.kind == "lstm"
    n_units = settings.n_units or (256 if recurrent else 64)
    words = np.concatenate(texts)
    n_batches = -(-len(words) // _BATCH_WORDS)
    n_epochs = settings.epochs or min(100, max(_EPOCHS, _FEWEST_STEPS // n_batches))
    random = np.random.default_rng(settings.seed)
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        network = WordNetwork(n_vocabulary, n_units, settings.n_layers * recurrent, dropout=0.3)
        # Starting from the words' frequencies saves the first epoch.
        network.bias.data = torch.tensor(np.bincount(words, minlength=n_vocabulary) + 1.0).log().float()
        network.to(choose_device(device))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
        curve: list[float] = []
        for epoch in progress(range(n_epochs), "Epochs"):
            network.train()
            parts = np.array_split(_pieces(texts, random), n_batches)
            for step, targets in enumerate(progress([part for part in parts if len(part)], "Training")):
                done = (epoch + step / n_batches) / n_epochs
                optimiser.param_groups[0]["lr"] = 0.006 * min(1.0, 2 * (1 - done))
                optimiser.zero_grad()
                _backward(network, torch.as_tensor(targets, device=network.device))
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
            curve.append(perplexity(network.eval(), validation))
            if np.argmin(curve) == epoch:
                best = {name: weight.clone() for name, weight in network.state_dict().items()}
    network.load_state_dict(best)
    return network, curve


def perplexity(network: WordNetwork, texts: Sequence[np.ndarray]) -> float:
    """Per word, with each text read from BOS."""
    total, last = 0.0, len(network.blocks)
    windows = [
        ([network.n_vocabulary, *words[start : stop - 1]], words[first:stop])
        for words in texts
        for start, first, stop in Windows.of(2048).cover(len(words))
    ]
    lengths = {index: len(ids) for index, (ids, _) in enumerate(windows)}
    for batch in batches.by_length(lengths, batches.batch_tokens(network.device)):
        inputs, targets = zip(*(windows[index] for index in batch), strict=True)
        layout = batches.padded(inputs, network.device)
        hidden = network.layers([last], **layout.inputs)[last]
        rows = np.concatenate([row[-len(words) :] for row, words in zip(layout.rows, targets, strict=True)])
        total += summarise(network.logits, hidden, rows, np.concatenate(targets), network.n_vocabulary).sum()
    return float(np.exp(-total / sum(map(len, texts))))


def _pieces(texts: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """(n_pieces, _PIECE) shuffled stretches of the texts, cut at new places each time and padded with -1."""
    pieces = []
    for words in texts:
        cuts = range(random.integers(1, _PIECE + 1) if len(words) > _PIECE else _PIECE, len(words), _PIECE)
        pieces += np.split(words, cuts)
    padded = np.full((len(pieces), _PIECE), -1)
    for row, piece in zip(padded, pieces, strict=True):
        row[: len(piece)] = piece
    return random.permutation(padded)


def _backward(network: WordNetwork, targets: Tensor) -> None:
    """Sets the gradients of the mean cross-entropy of `targets`, each row read from BOS.

    The head holds most of the work, so its gradient is written out to use the faster products.
    """
    targets = targets[:, : int((targets >= 0).sum(1).max())]
    ids = targets.roll(1, dims=1).clamp_min(0)
    ids[:, 0] = network.n_vocabulary
    real = targets >= 0
    hidden, weight = network.projection(network(ids)[-1][real]), network.head_weight
    with torch.no_grad():
        error = linear(hidden, weight, network.bias).softmax(1)
        error[torch.arange(len(error)), targets[real]] -= 1
        gradients = matmul(error, weight), matmul(hidden.T.contiguous(), error).T, error.sum(0)
    torch.autograd.backward([hidden, weight, network.bias], [each / len(error) for each in gradients])
