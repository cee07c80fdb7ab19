"""Fitting all that a decoder of trials needs, from training trials alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from brainlm.data.run import Subject
from brainlm.data.trials import Trials
from brainlm.data.words import bare_word
from brainlm.decoding.channel import select_columns
from brainlm.decoding.lexicon import Lexicon, choose_words, mean_responses, word_numbers
from brainlm.decoding.lookahead import Lookahead
from brainlm.decoding.training import Fitted, control_responses, fit_directions, response_matrix, word_topics
from brainlm.encoding.model import EncodingModel
from brainlm.encoding.trials import kept_trials, split_trials
from brainlm.features.catalogue import FEATURES
from brainlm.features.pooling import text_words
from brainlm.lm.words import usual_case

# Fewer trials than this per direction would understate the noise in each.
_TRIALS_PER_DIRECTION = 8
_N_NOISE_TRIALS = 8


@dataclass(frozen=True, eq=False)
class TrainedOnTrials(Fitted):
    """Those of a decoder of trials. Where stories have delays, words have the two responses of `Lookahead`.

    Attributes
    ----------
    matrix : (n_units, 2 * n_directions) from a word's features to those responses.
    lengths : (n_texts,) words in each of the texts that make up `lexicon.heard`.
    seen : the training trials.
    """

    matrix: np.ndarray
    lookahead: Lookahead
    lengths: np.ndarray
    seen: Trials


def train_on_trials(
    encoder: EncodingModel, subject: Subject, vocabulary: Sequence[str] | None, max_targets: int
) -> TrainedOnTrials:
    """Fits on the trials that have a text, and are neither marked `test` nor linked to one that is."""
    rows = np.concatenate([fold.rows for fold in split_trials(subject).training])
    seen = kept_trials(subject.runs).take(rows)
    distinct = list(dict.fromkeys(seen.texts))
    texts = [tuple(usual_case(text_words(text, bool(encoder.lm.layers)))) for text in distinct]
    stops = [text[-1] for text in texts if not bare_word(text[-1])]
    words = choose_words(texts, None if vocabulary is None else [*vocabulary, *stops])
    problem, readout, selected, channel, residuals = fit_directions(
        encoder, _only(subject, rows), max_targets, len(rows) // _TRIALS_PER_DIRECTION
    )
    feature, guide = next(iter(readout.scalers)), readout
    if readout.pooling != "mean":
        fit = problem.fit_pooled([feature], readout.layer, "mean")
        weights = select_columns(fit.ridge.weights, selected) @ channel.filters
        guide = replace(readout, scalers=fit.scalers, weights=weights)

    matrix = np.hstack(
        [response_matrix(each, feature) * each.scalers[feature].scale[:, None] for each in (guide, readout)]
    ).astype(np.float32)
    layer = [readout.layer] if FEATURES[feature].layered else []
    features = FEATURES[feature].compute(replace(encoder.source, layers=()), texts, *layer)
    heard = word_numbers(words, [word for text in texts for word in text])
    responses = np.concatenate([np.nan_to_num(each).reshape(len(each), -1) @ matrix for each in features])
    fixed = np.pad(control_responses(encoder, guide, words), ((0, 0), (0, matrix.shape[1] // 2)))
    centre = responses.mean(axis=0)
    responses -= centre
    topics = word_topics(encoder, words, heard)
    expected = fixed + mean_responses(heard, responses, topics)
    responses += np.vstack([fixed, fixed.mean(axis=0)])[heard]
    shape, lengths = (-1, 2, matrix.shape[1] // 2), np.array([len(text) for text in texts])
    lexicon = Lexicon(words, heard, (fixed - centre).reshape(shape), expected.reshape(shape), topics[:, :0])
    encoder.readout_ = readout
    lookahead = Lookahead.fit(responses.reshape(shape), lengths, encoder.predict(Trials(distinct)))
    noise = residuals(slice(0, None, max(1, len(rows) // _N_NOISE_TRIALS)))[:_N_NOISE_TRIALS]
    return TrainedOnTrials(readout, selected, channel, lexicon, noise, matrix, lookahead, lengths, seen)


def _only(subject: Subject, rows: np.ndarray) -> Subject:
    """The subject as if only these of `kept_trials` had a text, and none were marked `test`."""
    runs, first = [], 0
    for clean in subject.runs:
        trials = clean.run.trials
        assert trials is not None
        used = set(clean.volumes[np.isin(first + np.arange(len(clean.volumes)), rows)].tolist())
        first += len(clean.volumes)
        if used:
            texts = [text if row in used else "" for row, text in enumerate(trials.texts)]
            run = replace(clean.run, trials=replace(trials, texts=texts, splits=()), split=None)
            runs.append(replace(clean, run=run))
    return replace(subject, runs=tuple(runs))
