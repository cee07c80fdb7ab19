"""log p(BOLD | words), updated one word at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from brainlm.ridge.products import linear


@dataclass(frozen=True, eq=False)
class Recording:
    """A run in the channel's directions, where its noise is white.

    Attributes
    ----------
    values : (n_volumes, n_directions), clear of `nuisance`.
    whitener : (n_volumes, n_volumes), which turns a prediction into the terms of `values`.
    nuisance : (n_volumes, n_nuisance) orthonormal basis of what cleaning removed, in those terms.
    """

    values: np.ndarray
    whitener: sparse.csr_array
    nuisance: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, whitener: sparse.csr_array, nuisance: np.ndarray) -> "Recording":
        basis, white = linalg.orth(whitener @ nuisance), whitener @ values
        return cls(white - basis @ (basis.T @ white), whitener, basis)

    def comparable(self, prediction: np.ndarray) -> np.ndarray:
        """A (n_volumes, n_directions) prediction, whitened and cleaned as the recording was."""
        white = self.whitener @ prediction
        return white - self.nuisance @ (self.nuisance.T @ white)

    def log_likelihood(self, prediction: np.ndarray) -> float:
        """Nats by which a prediction explains the recording better than no response at all."""
        white = self.comparable(prediction)
        return float(np.sum(white * (self.values - white / 2)))


class IncrementalLikelihood:
    """The likelihood of competing texts whose words fall at the same times.

    A word adds ``kernel @ response`` to about ten volumes, where `response` (n_delays, n_directions) is its
    features times the weights. With R a text's residual there, the log-likelihood changes by
    ``<R, added> - |added|² / 2``. So a text needs only its prediction for those volumes, and that
    prediction's overlap with the nuisance signals.

    Parameters
    ----------
    weights : (n_volumes * n_delays, n_words), from `response_weights`.
    expected : (n_vocabulary, n_delays, n_directions) each word's mean response over contexts.
    """

    def __init__(self, recording: Recording, weights: sparse.csr_array, expected: Tensor) -> None:
        n_delays, n_words = expected.shape[1], weights.shape[1]
        white = (sparse.kron(recording.whitener, sparse.eye_array(n_delays)) @ weights).tocoo()
        volumes, delays = np.divmod(white.row, n_delays)
        # Words come in order, so each one's window starts no earlier than the last one's.
        self._first = np.full(n_words, len(recording.values))
        np.minimum.at(self._first, white.col, volumes)
        self._first = np.minimum.accumulate(self._first[::-1])[::-1]
        offsets = volumes - self._first[white.col]
        self._span = int(offsets.max(initial=0)) + 1
        kernels = np.zeros((n_words, self._span, n_delays))
        kernels[white.col, offsets, delays] = white.data
        self._kernels = torch.as_tensor(kernels).to(expected)
        self._values, self._nuisance = (
            torch.as_tensor(np.pad(each, ((0, self._span), (0, 0)))).to(expected)
            for each in (recording.values, recording.nuisance)
        )
        self._expected = expected.flatten(1)
        self._squares = (expected @ expected.mT).flatten(1)
        self._predicted = expected.new_zeros(1, self._span, expected.shape[2])
        self._overlap = expected.new_zeros(1, recording.nuisance.shape[1], expected.shape[2])
        self._step = 0

    def expected_changes(self) -> Tensor:
        """(n_texts, n_vocabulary): the change if the next word had its mean response."""
        pull, energy = self._terms()
        return linear(pull.flatten(1), self._expected) - self._squares @ energy.flatten() / 2

    def changes(self, texts: Tensor, responses: Tensor) -> Tensor:
        """(n,): the change when each of `texts` gets a word with the (n, n_delays, n_directions) response."""
        pull, energy = self._terms()
        return (responses * (pull[texts] - energy @ responses / 2)).sum(dim=(1, 2))

    def advance(self, texts: Tensor, responses: Tensor) -> None:
        """Keeps just those extensions, as the texts that the next word continues."""
        kernel, first = self._kernels[self._step], self._first[self._step]
        predicted = self._predicted[texts] + kernel @ responses
        self._overlap = (
            self._overlap[texts] + self._nuisance[first : first + self._span].T @ kernel @ responses
        )
        self._step += 1
        passed = min(self._first[min(self._step, len(self._first) - 1)] - first, self._span)
        self._predicted = torch.nn.functional.pad(predicted[:, passed:], (0, 0, 0, int(passed)))

    def _terms(self) -> tuple[Tensor, Tensor]:
        """The residuals seen through the next word's kernel, and that kernel's (n_delays, n_delays)
        energy."""
        kernel, first = self._kernels[self._step], self._first[self._step]
        window = slice(first, first + self._span)
        removed = self._nuisance[window].T @ kernel
        pull = kernel.T @ (self._values[window] - self._predicted) + removed.T @ self._overlap
        return pull, kernel.T @ kernel - removed.T @ removed
