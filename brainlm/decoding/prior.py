"""p(words): the language model, held to the vocabulary and adapted to the training transcripts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from brainlm.data.progress import Progress, silent
from brainlm.decoding.lexicon import Lexicon
from brainlm.decoding.settings import SearchSettings
from brainlm.lm.ngram import KneserNey
from brainlm.lm.prefixes import Node, PrefixTree

# How many of its latest words a hypothesis remembers.
RECENT_WORDS = 60
# No word counts as likelier than this, in nats. Otherwise the search finds loops that cost nothing.
LIKELIEST = -2.0
_MOST_USES = 8


@dataclass(frozen=True)
class NextWords:
    """What may follow each of some texts.

    Attributes
    ----------
    model : (n_texts, n_words) the language model's probability, of which later tokens' part is a guess.
    trigram : (n_texts, n_words) probability.
    total : (n_texts,) the language model's probability of beginning any word of the vocabulary.
    """

    model: Tensor
    trigram: Tensor
    total: Tensor


class Prior:
    """Scores words after texts. A text is a node of `tree` and its (RECENT_WORDS,) last words, latest
    first."""

    likeliest = LIKELIEST

    def __init__(
        self, tree: PrefixTree, lexicon: Lexicon, settings: SearchSettings, lengths: np.ndarray | None = None
    ) -> None:
        """`lengths` cut the words heard into texts that each begin afresh."""
        self.tree, self.words, self._settings = tree, lexicon.words, settings
        n_words = len(lexicon.words)
        texts = [lexicon.heard] if lengths is None else np.split(lexicon.heard, np.cumsum(lengths)[:-1])
        self._trigram = KneserNey.fit(texts, 3, n_words + 1)
        self._first_tokens, self._first = tree.first_tokens(lexicon.words).unique(return_inverse=True)
        self.device = self._first.device
        counts = (
            torch.tensor(np.bincount(lexicon.heard, minlength=n_words + 1)[:n_words] + 0.5)
            .float()
            .to(self.device)
        )
        # Until a word has been read, it gets its share of the training words that begin with its first token.
        self._share = counts / torch.zeros_like(counts).index_add_(0, self._first, counts)[self._first]
        self._usual_uses = torch.nn.functional.pad(RECENT_WORDS * counts / counts.sum(), (0, 2))
        # Row k is the Poisson chance that as many words of running text use a word more than k times.
        times = torch.arange(1.0, _MOST_USES + 2, device=self.device)[:, None]
        self._common = settings.common_bonus * torch.special.gammainc(times, self._usual_uses[:-2])
        self._unigram = torch.tensor(self._trigram.unigram[:n_words]).to(counts)

    def start(self) -> Tensor:
        """(1, RECENT_WORDS) the recent words of the empty text."""
        return torch.full((1, RECENT_WORDS), len(self.words) + 1, device=self.device)

    def next_words(self, nodes: Sequence[Node], recent: Tensor) -> NextWords:
        first = self.tree.next_log_probabilities(nodes, self._first_tokens).exp()
        total = first.sum(dim=1).clamp(min=1e-30)
        weights, seen = self._trigram.distributions(recent[:, :2].cpu().numpy())
        trigram = torch.from_numpy(seen.astype(np.float32).toarray()[:, :-1]).to(self.device)
        trigram.addr_(torch.from_numpy(weights).to(trigram), self._unigram)
        model = (first / total[:, None]).index_select(1, self._first) * self._share
        return NextWords(model, trigram / trigram.sum(dim=1, keepdim=True), total)

    def probabilities(self, model: Tensor, trigram: Tensor) -> Tensor:
        """The mixture of the two."""
        return torch.lerp(model, trigram, self._settings.adaptation)

    def scores(self, model: Tensor, trigram: Tensor) -> Tensor:
        """The prior's part of the objective, in weighted nats."""
        return self._settings.prior_weight * self.probabilities(model, trigram).log().clamp(
            -60, self.likeliest
        )

    def usage_scores(self, recent: Tensor) -> Tensor:
        """(n_texts, n_words) nats: up for common words that are due; down for overuse, or a repeated pair."""
        uses = self._usual_uses.new_zeros(len(recent), len(self._usual_uses))
        uses.scatter_add_(1, recent, torch.ones_like(recent, dtype=uses.dtype))
        costs = (uses - self._usual_uses).clamp_(min=0)
        costs.scatter_add_(1, recent[:, :-1], (recent[:, 1:] == recent[:, :1]).to(costs))
        due = self._common.gather(0, uses[:, :-2].long().clamp_(max=_MOST_USES))
        return due - self._settings.repetition * costs[:, :-2]


def remember(recent: Tensor, words: Tensor) -> Tensor:
    """The recent words of texts that have each grown by one of `words`."""
    return torch.cat([words[:, None], recent[:, :-1]], dim=1)


@torch.no_grad()
def sample_texts(
    prior: Prior, n_texts: int, n_words: int, seed: int, progress: Progress = silent
) -> list[list[str]]:
    """Texts drawn from the prior alone."""
    generator = torch.Generator(prior.device).manual_seed(seed)
    nodes, recent = [prior.tree.root] * n_texts, prior.start().expand(n_texts, -1)
    texts: list[list[str]] = [[] for _ in range(n_texts)]
    for _ in progress(range(n_words), "Drawing null texts"):
        following = prior.next_words(nodes, recent)
        probabilities = prior.probabilities(following.model, following.trigram)
        drawn = torch.multinomial(probabilities, 1, generator=generator)[:, 0]
        words = [prior.words[word] for word in drawn.tolist()]
        nodes, recent = prior.tree.extend(nodes, words).nodes, remember(recent, drawn)
        prior.tree.keep(nodes)
        for text, word in zip(texts, words, strict=True):
            text.append(word)
    return texts
