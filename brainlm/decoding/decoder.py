"""The decoder: from a recording to words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from brainlm.data.errors import InputError
from brainlm.data.run import CleanRun, Run, Subject
from brainlm.data.transcript import Transcript
from brainlm.decoding.backward import moments, told_span, word_times
from brainlm.decoding.base import Decoder
from brainlm.decoding.channel import temporal_whitener
from brainlm.decoding.confidence import agreement, confidence, prominence, stretches
from brainlm.decoding.likelihood import IncrementalLikelihood, Recording
from brainlm.decoding.prior import Prior, sample_texts
from brainlm.decoding.search import Hypothesis, beam_search
from brainlm.decoding.training import Trained, response_matrix, train, training_runs
from brainlm.features.resampling import response_weights
from brainlm.lm.prefixes import Extension
from brainlm.ridge.products import matmul

# The rules of thumb on word use, and the narrow beam, were set on real recordings. Between these
# reliabilities they give way, since cleaner recordings can speak for themselves.
_EASING_RELIABILITIES = (0.6, 0.9)
_BEAMS = (4, 20)


@dataclass(frozen=True, eq=False)
class Decoded:
    """A decoded run.

    Attributes
    ----------
    words : a row per word. Columns: word, onset, offset, confidence.
    span : the first and last second that the recording tells of.
    log_likelihood : the search's. With a `signal_share` of 1, it is `TextDecoder.score` of these words.
    """

    run: str
    words: pd.DataFrame
    span: tuple[float, float]
    log_likelihood: float

    @property
    def transcript(self) -> Transcript:
        return Transcript(
            self.words["word"].tolist(), self.words["onset"].to_numpy(), self.words["offset"].to_numpy()
        )

    @property
    def text(self) -> str:
        return " ".join(self.words["word"])


class TextDecoder(Decoder):
    """Decodes one subject's recordings by a beam search over p(words) and p(BOLD | words).

    Parameters
    ----------
    lm : a left-to-right language model, or its name.
    vocabulary : the words that it may write; by default those of the training transcripts.
    max_targets : how many of the best-predicted targets it uses.
    cache : as for `EncodingModel`.
    **settings : the fields of `SearchSettings`, and layers, context, hrf, delays and language as for
        `EncodingModel`.
    """

    trained_: Trained
    noise_agreement_: float

    def fit(self, subject: Subject) -> Self:
        """Fits on the runs that have a transcript and are not marked `test`."""
        if subject.has_trials:
            raise InputError(
                f"Subject {subject.name} has one response per trial. Decode it with TrialDecoder."
            )
        self.trained_ = train(self.encoder, training_runs(subject), self.vocabulary, self.max_targets)
        self.noise_agreement_ = self.search_noise()
        return self

    def search_noise(self) -> float:
        """How well the best text fits a recording that holds no response to words; see `confidence`."""
        noise = self.trained_.noise - self.trained_.noise.mean(axis=0)
        mean = np.full((len(noise), 1), len(noise) ** -0.5)
        run = CleanRun(
            Run.from_array("noise", noise, self.trained_.readout.tr), np.arange(len(noise)), noise, mean
        )
        _, _, recorded, predicted = self._search(run, self.trained_.channel.project(noise))
        return float(agreement(recorded, predicted, np.ones((1, len(recorded))))[0])

    def decode(self, run: CleanRun) -> Decoded:
        """The words of a run, from its BOLD and timing alone."""
        values = self.trained_.channel.project(self._bold(run))
        text, log_likelihood, recorded, predicted = self._search(run, values)
        nearness, topic = stretches(text.midpoints, run.times), self.trained_.backward.read(run, values)[1]
        sure = confidence(agreement(recorded, predicted, nearness), self.noise_agreement_)
        sure *= prominence(topic[run.volumes], values, nearness)
        words = {"word": text.words, "onset": text.onsets, "offset": text.offsets}
        table = pd.DataFrame(words).assign(confidence=sure.clip(max=1))
        return Decoded(run.run.name, table, told_span(run.run), log_likelihood)

    def score(self, transcript: Transcript, run: CleanRun) -> float:
        """log p(BOLD | words) in nats, relative to no response. Higher is better, for one and the same
        run."""
        recording = self._recording(run, self.trained_.channel.project(self._bold(run)))
        return recording.log_likelihood(self.encoder.predict(transcript, run.times))

    def sample(self, n_texts: int, n_words: int, seed: int = 0) -> list[list[str]]:
        """Texts from the prior alone, which know nothing of any recording."""
        return sample_texts(self.prior(), n_texts, n_words, seed, self.progress)

    @property
    def beam(self) -> int:
        """How many hypotheses the search keeps."""
        usual = np.interp(self.trained_.channel.reliability, _EASING_RELIABILITIES, _BEAMS)
        return self.settings.beam or round(usual)

    def prior(self) -> Prior:
        tree = self.lm.prefix_tree(self.trained_.readout.layer, self.encoder.settings.context)
        share = float(np.interp(self.trained_.channel.reliability, _EASING_RELIABILITIES, (1, 0)))
        eased = {name: share * getattr(self.settings, name) for name in ("repetition", "common_bonus")}
        return Prior(tree, self.trained_.lexicon, self.settings.model_copy(update=eased))

    def _recording(self, run: CleanRun, values: np.ndarray) -> Recording:
        autocorrelation = self.trained_.channel.autocorrelation ** (run.run.tr / self.trained_.readout.tr)
        return Recording.of(values, temporal_whitener(run.volumes, autocorrelation), run.nuisance)

    def _search(self, run: CleanRun, values: np.ndarray) -> tuple[Transcript, float, np.ndarray, np.ndarray]:
        """From a run's `values` in the channel's directions: the best text and its log-likelihood, with the
        recording and that text's prediction."""
        trained, settings, readout = self.trained_, self.settings, self.trained_.readout
        recording = self._recording(run, values * (settings.signal_share or trained.channel.reliability))
        rate, topic = trained.backward.read(run, values)
        onsets, offsets = word_times(moments(run.run), rate * settings.word_share, run.run.tr)
        times = (onsets + offsets) / 2
        nearest = np.rint((times - moments(run.run)[0]) / run.run.tr).astype(int).clip(0, len(topic) - 1)

        prior = self.prior()

        def tensor(values: np.ndarray) -> Tensor:
            return torch.as_tensor(values, dtype=torch.float32, device=prior.device)

        scaler, lexicon = readout.scalers[trained.feature], trained.lexicon
        mean, matrix = (
            tensor(scaler.mean),
            tensor(response_matrix(readout, trained.feature) * scaler.scale[:, None]),
        )
        fixed, topics, pull = (
            tensor(lexicon.fixed),
            tensor(lexicon.topics),
            tensor(settings.topic_weight * topic),
        )

        def respond(words: Tensor, read: Extension) -> Tensor:
            return fixed[words] + matmul(self._features(read) - mean, matrix).view(
                len(words), *fixed.shape[1:]
            )

        weights = response_weights(times, run.times, readout.tr, readout.delays)
        likelihood = IncrementalLikelihood(recording, weights, tensor(lexicon.expected))
        beams = beam_search(prior, likelihood, respond, lambda word: topics @ pull[nearest[word]], self.beam)
        best = Hypothesis(None, "", 0.0, 0.0)
        for _ in self.progress(range(len(times)), f"Decoding {run.run.name}"):
            best = next(beams)[0]
        text = Transcript(best.words, onsets, offsets, source=f"decoded {run.run.name}")
        return (
            text,
            best.log_likelihood,
            recording.values,
            recording.comparable(self.encoder.predict(text, run.times)),
        )
