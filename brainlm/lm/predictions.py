"""Reduces predicted distributions, too large to keep, to the few numbers that are needed of each."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

# Logits at a time. Larger arrays are fetched afresh from the system at each step, which costs a tenth more.
_N_LOGITS = 2**22


@torch.inference_mode()
def summarise(
    head: Callable[[Tensor], Tensor],
    hidden: Tensor,
    rows: np.ndarray,
    targets: np.ndarray,
    n_vocabulary: int,
    classes: Tensor | None = None,
) -> np.ndarray:
    """For each pair of a row of `hidden` and a target token, numbers in nats.

    Parameters
    ----------
    head : gives (n_rows, n_vocabulary) logits. Each row passes through it once, however many pairs name it.
    classes : (n_vocabulary, n_classes) membership of the tokens in classes.

    Returns
    -------
    (n_pairs, 1): the target's log-probability. With `classes`, (n_pairs, 2 + n_classes): that, the
    entropy, and each class's log-probability.
    """
    needed, place = np.unique(rows, return_inverse=True)
    order = np.argsort(place, kind="stable")
    result = np.empty((len(rows), 1 if classes is None else 2 + classes.shape[1]))
    step = max(64, _N_LOGITS // n_vocabulary)
    for first in range(0, len(needed), step):
        logits = head(hidden[needed[first : first + step]])
        pairs = order[slice(*np.searchsorted(place, [first, first + step], sorter=order))]
        local = place[pairs] - first
        logits -= logits.amax(1, keepdim=True)
        chosen = logits[local, targets[pairs]]
        if classes is None:
            result[pairs, 0] = (chosen - logits.exp_().sum(1).log()[local]).cpu()
            continue
        columns = torch.cat([_moments(part, classes) for part in logits.split(8 if logits.is_cpu else step)])
        result[pairs, 0] = (chosen - columns[local, 0]).cpu()
        result[pairs, 1:] = columns[local, 1:].cpu()
    return result


def likeliest(logits: Tensor, n: int) -> list[tuple[int, float]]:
    """The `n` likeliest tokens of (n_vocabulary,) logits, with their probabilities."""
    best = logits.softmax(0).topk(min(n, len(logits)))
    return list(zip(best.indices.tolist(), best.values.tolist(), strict=True))


def _moments(logits: Tensor, classes: Tensor) -> Tensor:
    """Log normaliser, entropy and class log-probabilities, of few enough rows to stay in the cache."""
    weights = logits.exp()
    total = weights.sum(1, keepdim=True)
    shares = (weights @ classes / total).clamp_min(torch.finfo(torch.float32).tiny)
    mean = weights.mul_(logits).nansum(1, keepdim=True) / total
    return torch.cat([total.log(), total.log() - mean, shares.log()], dim=1)
