"""Beam search over p(words) and p(BOLD | words)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from brainlm.decoding.prior import Prior, remember
from brainlm.lm.prefixes import Extension


class Likelihood(Protocol):
    """log p(BOLD | words) of the texts on the beam; see `IncrementalLikelihood`."""

    def expected_changes(self) -> Tensor: ...

    def changes(self, texts: Tensor, responses: Tensor) -> Tensor: ...

    def advance(self, texts: Tensor, responses: Tensor) -> None: ...


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """A text, as its last word and the text before, with its whole objective and its likelihood, in nats."""

    before: "Hypothesis | None"
    word: str
    score: float
    log_likelihood: float

    @property
    def words(self) -> list[str]:
        words, text = [], self
        while text.before is not None:
            words.append(text.word)
            text = text.before
        return words[::-1]


@torch.no_grad()
def beam_search(
    prior: Prior,
    likelihood: Likelihood,
    respond: Callable[[Tensor, Extension], Tensor],
    bonus: Callable[[int], Tensor],
    beam: int,
) -> Iterator[list[Hypothesis]]:
    """Yields the beam after each further word, best first, for as long as it is asked.

    Every pair of a text and a word is ranked with the word's mean response, which needs no forward pass.
    The best pairs get one pass, which gives both their exact response and their next word's distribution.

    Parameters
    ----------
    respond : the (n, n_delays, n_directions) responses of words, given by number, that have just been read.
    bonus : (n_vocabulary,) nats that each word earns at a position, whatever came before it.
    """
    tree, n_words = prior.tree, len(prior.words)
    texts, nodes, recent = [Hypothesis(None, "", 0.0, 0.0)], [tree.root], prior.start()
    # Relative to the best text, so that float32 stays precise however long the texts grow.
    lag = torch.zeros(1, device=prior.device)
    position = 0
    while True:
        following = prior.next_words(nodes, recent)
        settled = bonus(position) + prior.usage_scores(recent)
        guesses = settled + likelihood.expected_changes() + prior.scores(following.model, following.trigram)
        best = guesses.add_(lag[:, None]).flatten().topk(min(beam, guesses.numel())).indices
        parents, words = best // n_words, best % n_words

        spelled = [prior.words[word] for word in words.tolist()]
        extension = tree.extend([nodes[parent] for parent in parents.tolist()], spelled)
        responses = respond(words, extension)
        changes = likelihood.changes(parents, responses)
        model = extension.log_probability.exp() / following.total[parents]
        gains = settled[parents, words] + changes + prior.scores(model, following.trigram[parents, words])
        lag, order = (lag[parents] + gains).sort(descending=True, stable=True)
        lag = lag - lag[0]

        likelihood.advance(parents[order], responses[order])
        recent = remember(recent[parents[order]], words[order])
        nodes = [extension.nodes[index] for index in order.tolist()]
        tree.keep(nodes)
        steps = zip(
            *(each.tolist() for each in (order, parents[order], gains[order], changes[order])), strict=True
        )
        texts = [
            Hypothesis(
                texts[parent],
                spelled[index],
                texts[parent].score + gain,
                texts[parent].log_likelihood + change,
            )
            for index, parent, gain, change in steps
        ]
        position += 1
        yield texts
