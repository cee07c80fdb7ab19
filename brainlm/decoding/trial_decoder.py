"""The decoder of trials: from one response to a description, or to the likeliest of some texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from brainlm.data.errors import InputError
from brainlm.data.run import CleanRun, Subject
from brainlm.data.trials import Trials
from brainlm.decoding.base import Decoder
from brainlm.decoding.confidence import confidence
from brainlm.decoding.lookahead import PrefixLikelihood
from brainlm.decoding.search import beam_search
from brainlm.decoding.settings import TrialSearchSettings
from brainlm.decoding.trial_prior import TrialPrior
from brainlm.decoding.trial_training import TrainedOnTrials, train_on_trials
from brainlm.encoding.trials import kept_trials
from brainlm.lm.prefixes import Extension
from brainlm.lm.words import write
from brainlm.ridge.products import matmul
from brainlm.stats.scores import ratio

# So many texts of each of so many lengths are scored whole, by the encoding model itself.
N_FINALISTS, N_LENGTHS = 4, 4


@dataclass(frozen=True, eq=False)
class DecodedTrials:
    """The decoded trials of a run.

    Attributes
    ----------
    table : a row per trial. Columns: trial (its number in the run, from 1) and, if it was described, decoded,
        confidence and log_likelihood.
    trials : what was shown in them, which decoding never reads.
    values : (n_trials, n_directions) their responses in the channel's directions.
    """

    run: str
    table: pd.DataFrame
    trials: Trials
    values: np.ndarray


class TrialDecoder(Decoder):
    """Decodes one subject's responses to single sentences, pictures or clips.

    Parameters
    ----------
    lm, vocabulary, max_targets, cache : as for `TextDecoder`.
    **settings : the fields of `TrialSearchSettings`, and layers, context, pooling and language as for
        `EncodingModel`.
    """

    settings_class = TrialSearchSettings
    settings: TrialSearchSettings
    trained_: TrainedOnTrials

    def fit(self, subject: Subject) -> Self:
        """Fits on the trials that have a text, but for `test` trials and any that are linked to them."""
        if not subject.has_trials:
            raise InputError(f"Subject {subject.name} has no trials. Decode a time series with TextDecoder.")
        self.trained_ = train_on_trials(self.encoder, subject, self.vocabulary, self.max_targets)
        return self

    def score(self, texts: Sequence[str], run: CleanRun) -> np.ndarray:
        """(n_kept, n_texts) log p(response | text) in nats, relative to the mean response."""
        return self.log_likelihoods(texts, self.trained_.channel.project(self._bold(run)))

    def log_likelihoods(self, texts: Sequence[str], values: np.ndarray) -> np.ndarray:
        """As `score`, for the `values` of `DecodedTrials`."""
        if isinstance(texts, str) or not all(text.strip() for text in texts):
            raise InputError("Expected a list of candidate texts, none of them empty.")
        return _log_likelihoods(values, self.encoder.predict(Trials(texts)))

    def decode(self, run: CleanRun, describe: bool = True) -> DecodedTrials:
        """Describes each trial marked `test`, or all if none is, from its response alone.

        Without `describe` there is no search, and the result serves only to rank candidates.
        """
        channel = self.trained_.channel
        values, trials = channel.project(self._bold(run)), kept_trials([run])
        tested = np.array(trials.splits) == "test"
        rows = np.flatnonzero(tested | (not tested.any()))
        table = pd.DataFrame({"trial": run.volumes[rows] + 1})
        if describe:
            both = np.vstack([values[rows], channel.project(self.trained_.noise)])
            texts, predicted = self._describe(both, f"Decoding {run.run.name}")
            products, squares = np.sum(both * predicted, axis=1), np.square(predicted).sum(axis=1)
            found = ratio(products, np.linalg.norm(both, axis=1) * np.sqrt(squares))
            table = table.assign(
                decoded=texts[: len(rows)],
                confidence=confidence(found[: len(rows)], float(found[len(rows) :].mean())),
                log_likelihood=(products - squares / 2)[: len(rows)],
            )
        return DecodedTrials(run.run.name, table, trials.take(rows), values[rows])

    def _describe(self, values: np.ndarray, label: str) -> tuple[list[str], np.ndarray]:
        """The best text for each response, and its (n_trials, n_directions) prediction."""
        trained = self.trained_
        asked = values * (self.settings.signal_share or trained.channel.reliability)
        tree = self.lm.prefix_tree(trained.readout.layer, self.encoder.settings.context)
        prior = TrialPrior(tree, trained.lexicon, self.settings, trained.lengths)
        lists = [self._search(asked[row], prior) for row in self.progress(range(len(asked)), label)]
        texts = [text for each in lists for text in each]
        predicted = self.encoder.predict(Trials(texts))
        best, first = [], 0
        for response, priors in zip(asked, lists, strict=True):
            exact = _log_likelihoods(response, predicted[first : first + len(priors)])
            best.append(first + int(np.argmax(exact + list(priors.values()))))
            first += len(priors)
        return [texts[index] for index in best], predicted[best]

    def _search(self, response: np.ndarray, prior: TrialPrior) -> dict[str, float]:
        """The best texts of the best lengths, each with its objective less its likelihood."""
        trained = self.trained_
        matrix, fixed, expected = (
            torch.as_tensor(each, dtype=torch.float32, device=prior.device)
            for each in (trained.matrix, trained.lexicon.fixed, trained.lexicon.expected)
        )

        def respond(words: Tensor, read: Extension) -> Tensor:
            return fixed[words] + matmul(self._features(read), matrix).view(len(words), 2, -1)

        likelihood = PrefixLikelihood(response, trained.lookahead, expected)
        beams = beam_search(prior, likelihood, respond, prior.bonus, self.settings.beam)
        by_length = []
        for beam in islice(beams, prior.longest):
            ended = [
                (text.log_likelihood + score, text.words, score)
                for text, score in zip(beam, prior.finished(beam), strict=True)
            ]
            by_length.append(sorted(ended, reverse=True)[:N_FINALISTS])
        finalists = (each for best in sorted(by_length, reverse=True)[:N_LENGTHS] for each in best)
        return {write(words).text: score for _, words, score in finalists}


def _log_likelihoods(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(..., n_texts) for (..., n_directions) responses whose noise is white."""
    return values @ predicted.T - np.square(predicted).sum(axis=1) / 2
