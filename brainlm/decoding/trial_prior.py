"""p(words) of a whole description: how it begins, and where it ends."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from brainlm.decoding.lexicon import Lexicon
from brainlm.decoding.prior import NextWords, Prior
from brainlm.decoding.search import Hypothesis
from brainlm.decoding.settings import SearchSettings
from brainlm.lm.ngram import KneserNey
from brainlm.lm.prefixes import Node, PrefixTree

# Longer texts than this share of the training texts are not tried.
_LONGEST = 0.98
# A word that was used this often and never last ends a text only if no other can, however well it fits.
_NEVER_LAST, _CUT_SHORT = 20, -1e6


class TrialPrior(Prior):
    """A prior over short texts. `lengths` cut `lexicon.heard` into the training texts."""

    # A description is too short for loops, so a certain word may cost nothing.
    likeliest = 0.0

    def __init__(
        self, tree: PrefixTree, lexicon: Lexicon, settings: SearchSettings, lengths: np.ndarray
    ) -> None:
        super().__init__(tree, lexicon, settings, lengths)
        self.usual_length = float(lengths.mean())
        self.longest = int(np.quantile(lengths, _LONGEST, method="higher"))
        self._numbers = {word: number for number, word in enumerate(lexicon.words)}
        self._end = len(lexicon.words) + 1
        texts = [np.append(text, self._end) for text in np.split(lexicon.heard, np.cumsum(lengths)[:-1])]
        self._endings = KneserNey.fit(texts, 3, self._end + 1)
        counts = np.bincount(lengths) + 0.01
        self._log_length = np.log(counts / counts.sum())
        self._hazards = (counts / np.cumsum(counts[::-1])[::-1])[1:].clip(1e-3, 1 - 1e-3)
        uses, last = (
            np.bincount(each, minlength=self._end)[:-1]
            for each in (lexicon.heard, lexicon.heard[np.cumsum(lengths) - 1])
        )
        self._usually_last = min(1 / self.usual_length, 1 - 1e-3)
        self._cut_short = _CUT_SHORT * ((last == 0) & (uses >= _NEVER_LAST))
        self._last = (last + self._usually_last) / (uses + 1)

    def bonus(self, position: int) -> Tensor:
        """(n_words,) weighted nats for words that end texts where texts end, and for others elsewhere."""
        hazard, usual = self._hazards[position], self._usually_last
        odds = hazard * self._last / usual + (1 - hazard) * (1 - self._last) / (1 - usual)
        nats = self._settings.prior_weight * np.log(odds) + self._cut_short * (position == self.longest - 1)
        return torch.tensor(nats, dtype=torch.float32, device=self.device)

    def next_words(self, nodes: Sequence[Node], recent: Tensor) -> NextWords:
        following = super().next_words(nodes, recent)
        if nodes[0] is not self.tree.root:
            return following
        # The model's guesses are of words that follow a space, so the training texts alone choose the first.
        return NextWords(torch.zeros_like(following.model), following.trigram, following.total + torch.inf)

    def finished(self, texts: Sequence[Hypothesis]) -> list[float]:
        """For texts of one length, their objective less their likelihood if they end here, in nats.

        The words' part is scaled to the usual length, as its plain sum would always favour the shortest text.
        To it are added the chances of that length, and of an end after the last two words.
        """
        words = [text.words for text in texts]
        length, start = len(words[0]), self._end + 1
        last_two = np.array([[*(self._numbers[word] for word in each[:-3:-1]), start][:2] for each in words])
        weights, seen = self._endings.distributions(last_two)
        ends = weights * self._endings.unigram[self._end] + seen[:, [self._end]].toarray()[:, 0]
        prior = (
            np.array([text.score - text.log_likelihood for text in texts]) + self._cut_short[last_two[:, 0]]
        )
        return list(
            prior * self.usual_length / length
            + self._settings.prior_weight * (np.log(ends) + self._log_length[length])
        )
