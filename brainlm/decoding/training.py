"""Fitting all that a decoder needs, from training runs alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from brainlm.data.errors import InputError
from brainlm.data.run import Subject
from brainlm.decoding.backward import BackwardModel, fit_backward
from brainlm.decoding.channel import MAX_DIRECTIONS, Channel, copy_columns, fit_channel, select_columns
from brainlm.decoding.lexicon import Lexicon, choose_words, mean_responses, whitened_embeddings, word_numbers
from brainlm.encoding.model import EncodingModel, Readout, make_readout
from brainlm.encoding.problem import Problem
from brainlm.encoding.splits import split_runs
from brainlm.features.catalogue import CONTROLS, FEATURES
from brainlm.features.design import Stimulus
from brainlm.io.scratch import scratch_matrix
from brainlm.ridge.products import matmul

MAX_TARGETS = 10_000
_NOISE_SECONDS = 90.0


@dataclass(frozen=True, eq=False)
class Fitted:
    """The fitted parts of any decoder.

    Attributes
    ----------
    readout : the encoding model, whose weights are those of the channel's directions.
    selected : (n_selected,) increasing positions of the targets that are used, within the readout's space.
    noise : (n_volumes, n_selected) a short stretch of held-out residuals.
    """

    readout: Readout
    selected: np.ndarray
    channel: Channel
    lexicon: Lexicon
    noise: np.ndarray


@dataclass(frozen=True, eq=False)
class Trained(Fitted):
    """Those of a decoder of stories. `stories` are the words of each training story."""

    backward: BackwardModel
    stories: tuple[tuple[str, ...], ...]

    @property
    def feature(self) -> str:
        """The one feature that depends on context."""
        return next(iter(self.readout.scalers))


def response_matrix(readout: Readout, name: str) -> np.ndarray:
    """(n_units, n_delays * n_directions): from a feature's scaled values to a word's response."""
    n_delays, first = len(readout.delays or [0]), 0
    for band, scaler in readout.scalers.items():
        rows = readout.weights[first : first + n_delays * len(scaler.mean)]
        if band == name:
            return (
                rows.reshape(n_delays, len(scaler.mean), -1).transpose(1, 0, 2).reshape(len(scaler.mean), -1)
            )
        first += len(rows)
    raise KeyError(name)


def training_runs(subject: Subject) -> Subject:
    """The subject without its test runs, their repeats, and runs that have no transcript."""
    split = split_runs(subject)
    used = sorted({segment.run for segment in split.training})
    return replace(
        subject,
        runs=tuple(subject.runs[k] for k in used),
        exclusions=(*subject.exclusions, *split.exclusions),
    )


def fit_directions(
    encoder: EncodingModel, subject: Subject, max_targets: int, n_directions: int = MAX_DIRECTIONS
) -> tuple[Problem, Readout, np.ndarray, Channel, Callable[[slice], np.ndarray]]:
    """The problem, the `readout`, `selected` and `channel` of `Fitted`, and rows of held-out residuals."""
    problem, search, _ = encoder.search([subject], scored=False)
    [fit], segments = search.fits, problem.split.training
    scores = search.scores[fit.layer].mean(axis=0)
    selected = np.sort(np.argsort(-scores, kind="stable")[: min(max_targets, max(1, np.sum(scores > 0)))])
    recorded, predicted = (
        copy_columns(each, selected, scratch_matrix(each.shape[0], len(selected), 4))
        for each in (problem.recorded, fit.predictions)
    )
    follows = np.concatenate(
        [np.diff(problem.runs[each.run].volumes[each.rows], prepend=-2) == 1 for each in segments]
    ) & (not subject.has_trials)
    channel, weights = fit_channel(
        recorded, predicted, select_columns(fit.ridge.weights, selected), follows, n_directions
    )
    readout = replace(
        make_readout(subject, problem, fit, slice(0)), weights=weights, alphas=fit.ridge.alphas[:, selected]
    )
    return problem, readout, selected, channel, lambda rows: recorded[rows, :] - predicted[rows, :]


def train(
    encoder: EncodingModel, subject: Subject, vocabulary: Sequence[str] | None, max_targets: int
) -> Trained:
    """Fits on every run of `subject`, and leaves `encoder` predicting the channel's directions."""
    stimuli = [Stimulus.of(run.run) for run in subject.runs]
    words = choose_words([stimulus.transcript.words for stimulus in stimuli], vocabulary)
    problem, readout, selected, channel, residuals = fit_directions(encoder, subject, max_targets)
    noise = residuals(slice(round(_NOISE_SECONDS / readout.tr)))
    lexicon = _lexicon(encoder, problem, readout, stimuli, words)
    topics = np.pad(lexicon.topics, ((0, 1), (0, 0)))
    encoder.readout_ = readout
    backward = fit_backward(
        subject.runs,
        problem.split,
        channel,
        [select_columns(run.bold, selected) @ channel.filters for run in subject.runs],
        [encoder.predict(run) for run in subject.runs],
        [topics[word_numbers(words, each.transcript.words)] for each in stimuli],
    )
    if not backward.rate > 0:
        raise InputError(f"Most training runs of subject {subject.name} have no words. Check their timing.")
    stories = tuple(dict.fromkeys(segment.story for segment in problem.split.training))
    return Trained(readout, selected, channel, lexicon, noise, backward, stories)


def word_topics(encoder: EncodingModel, words: tuple[str, ...], heard: np.ndarray) -> np.ndarray:
    """The `topics` of a `Lexicon`. A model without activations has none."""
    if not encoder.lm.layers:
        return np.zeros((len(words), 0), dtype=np.float32)
    return whitened_embeddings(
        encoder.lm.embeddings(words), np.bincount(heard, minlength=len(words))[: len(words)]
    )


def control_responses(encoder: EncodingModel, readout: Readout, words: tuple[str, ...]) -> np.ndarray:
    """(n_words, n_delays * n_directions) each word's response through the controls."""
    fixed = np.zeros((len(words), response_matrix(readout, CONTROLS[0]).shape[1]), dtype=np.float32)
    for name in CONTROLS:
        [values] = FEATURES[name].compute(encoder.source, [words])
        fixed += readout.scalers[name](values[:, None]) @ response_matrix(readout, name)
    return fixed


def _lexicon(
    encoder: EncodingModel,
    problem: Problem,
    readout: Readout,
    stimuli: Sequence[Stimulus],
    words: tuple[str, ...],
) -> Lexicon:
    feature, scaler = next(iter(readout.scalers.items()))
    told = list({tuple(stimulus.transcript.words): stimulus for stimulus in stimuli}.values())
    heard = word_numbers(words, [word for stimulus in told for word in stimulus.transcript.words])
    topics = word_topics(encoder, words, heard)
    matrix = torch.from_numpy(response_matrix(readout, feature))
    responses = [
        matmul(torch.from_numpy(scaler(values)).float(), matrix).numpy()
        for values in problem.designer.values(feature, told, readout.layer)
    ]
    fixed = control_responses(encoder, readout, words)
    expected = fixed + mean_responses(heard, np.concatenate(responses), topics)
    shape = (len(words), -1, readout.weights.shape[1])
    return Lexicon(words, heard, fixed.reshape(shape), expected.reshape(shape), topics)
