"""log p(response | the first words of a text), with the words still to come treated as noise.

A text's response depends on all of it. If its first words were asked to explain the whole response, a search
would spend them on what later words should say.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# A position's statistics count as much as those of the position before once this many texts reach it.
_PRIOR_COUNT = 2.0


@dataclass(frozen=True, eq=False)
class Lookahead:
    """For each position, a Gaussian model of a trial's response given the words so far.

    Each word has two responses: its part in a mean over words, and its response as a last word.

    Attributes
    ----------
    slopes : (longest, 2) of the sum of the first responses so far, and of the latest word's second.
    offsets : (longest, n_directions).
    whiteners : (longest, n_directions, n_directions) of the noise plus what the words so far leave open.
    """

    slopes: np.ndarray
    offsets: np.ndarray
    whiteners: np.ndarray

    @classmethod
    def fit(cls, responses: np.ndarray, lengths: np.ndarray, predicted: np.ndarray) -> "Lookahead":
        """From the (n_words, 2, n_directions) `responses` of texts with these `lengths`, one after another,
        and the (n_texts, n_directions) predictions for the whole texts."""
        starts, sums = np.cumsum(lengths) - lengths, np.zeros(predicted.shape)
        slopes, covariance = np.zeros(2), predicted.T @ predicted / len(predicted)
        fitted = []
        for position in range(lengths.max()):
            texts = np.flatnonzero(lengths > position)
            latest = responses[starts[texts] + position]
            sums[texts] += latest[:, 0]
            known, whole = np.stack([sums[texts], latest[:, 1]], axis=-1), predicted[texts]
            share = len(texts) / (len(texts) + _PRIOR_COUNT)
            left = (whole - known @ slopes - np.mean(whole - known @ slopes, axis=0)).ravel()
            step = np.linalg.lstsq((known - known.mean(axis=0)).reshape(-1, 2), left, rcond=1e-4)[0]
            slopes = slopes + share * step
            left = whole - known @ slopes
            offset = left.mean(axis=0)
            covariance = (1 - share) * covariance + share * (left - offset).T @ (left - offset) / len(texts)
            factor = np.linalg.cholesky(np.eye(len(covariance)) + covariance)
            fitted.append((slopes, offset, np.linalg.inv(factor).T))
        return cls(*(np.array(each, dtype=np.float32) for each in zip(*fitted, strict=True)))


class PrefixLikelihood:
    """The likelihood of competing texts of one length, relative to the mean response.

    Parameters
    ----------
    response : (n_directions,), whose noise is white.
    expected : (n_vocabulary, 2, n_directions) each word's mean responses over contexts.
    """

    def __init__(self, response: np.ndarray, lookahead: Lookahead, expected: Tensor) -> None:
        self._response, self._slopes, self._offsets, self._whiteners = (
            torch.as_tensor(each).to(expected)
            for each in (response, lookahead.slopes, lookahead.offsets, lookahead.whiteners)
        )
        self._expected, self._position = expected, 0
        self._sums, self._levels = expected.new_zeros(1, expected.shape[2]), expected.new_zeros(1)

    def expected_changes(self) -> Tensor:
        """(n_texts, n_vocabulary): the change if the next word had its mean responses."""
        residuals, base = self._terms()
        added = self._added(self._expected)
        return base[:, None] + residuals @ added.T - added.square().sum(dim=1) / 2

    def changes(self, texts: Tensor, responses: Tensor) -> Tensor:
        """(n,): the change when each of `texts` gets a word with the (n, 2, n_directions) responses."""
        residuals, base = self._terms()
        added = self._added(responses)
        return base[texts] + (added * (residuals[texts] - added / 2)).sum(dim=1)

    def advance(self, texts: Tensor, responses: Tensor) -> None:
        """Keeps just those extensions, as the texts that the next word continues."""
        self._levels = self._levels[texts] + self.changes(texts, responses)
        self._sums = self._sums[texts] + responses[:, 0]
        self._position += 1

    def _added(self, responses: Tensor) -> Tensor:
        return self._slopes[self._position] @ responses @ self._whiteners[self._position]

    def _terms(self) -> tuple[Tensor, Tensor]:
        """Each text's whitened residual, and its change if the next word had no response."""
        position, whitener = self._position, self._whiteners[self._position]
        residuals = (
            self._response - self._offsets[position] - self._slopes[position, 0] * self._sums
        ) @ whitener
        level = (self._response.square().sum() - residuals.square().sum(dim=1)) / 2
        return residuals, level + whitener.diagonal().log().sum() - self._levels
