"""Interpolated Kneser-Ney n-grams over words."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from brainlm.data.progress import Progress
from brainlm.lm.family import BITS, Analysis, Family, Request, Words
from brainlm.lm.saved import read_weights
from brainlm.lm.sources import Source
from brainlm.lm.vocabulary import Vocabulary

if TYPE_CHECKING:
    from brainlm.lm.prefixes import PrefixTree


class KneserNey:
    """p(w | h) = max(c(h w) - D, 0) / c(h) + (the discounted mass) p(w | h without its oldest word).

    c counts occurrences at the highest order, and distinct preceding words below it. The lowest order is
    interpolated with the uniform distribution. Each text is preceded by `order` - 1 BOS tokens.

    `arrays` hold, for histories of each length k: ``keys_k``, their sorted codes; ``weights_k``, the mass
    left to the shorter history; and the discounted probabilities as the parts of a CSR matrix.
    """

    def __init__(self, arrays: dict[str, np.ndarray], order: int, n_vocabulary: int) -> None:
        self.arrays, self.order, self.n_vocabulary = arrays, order, n_vocabulary
        self._tables = [
            sparse.csr_array(
                (arrays[f"data_{k}"], arrays[f"indices_{k}"], arrays[f"indptr_{k}"]),
                shape=(len(arrays[f"weights_{k}"]), n_vocabulary),
            )
            for k in range(order)
        ]
        self.unigram = self._tables[0][[0]].toarray()[0] + arrays["weights_0"][0] / n_vocabulary

    @classmethod
    def fit(
        cls, texts: Sequence[np.ndarray], order: int, n_vocabulary: int, discount: float | None = None
    ) -> "KneserNey":
        """Without a `discount`, each order's is n1 / (n1 + 2 n2), from the n-grams seen once and twice."""
        words, histories = np.concatenate(texts), _histories(texts, order, n_vocabulary)
        keys, numbers = [np.zeros(1, dtype=np.int64)], [np.zeros(len(words), dtype=np.int64)]
        for earlier in histories.T:
            distinct, number = np.unique(numbers[-1] * (n_vocabulary + 1) + earlier, return_inverse=True)
            keys.append(distinct)
            numbers.append(number)
        arrays: dict[str, np.ndarray] = {}
        events = np.arange(len(words))
        for k in reversed(range(order)):
            grams, firsts, counts = np.unique(
                numbers[k][events] * n_vocabulary + words[events], return_index=True, return_counts=True
            )
            # One event for each distinct n-gram turns the next order's counts into continuation counts.
            events = events[firsts]
            once, twice = np.sum(counts == 1), np.sum(counts == 2)
            taken = discount or (once / (once + 2 * twice) if once and twice else 0.5)
            rows, n_rows = grams // n_vocabulary, len(keys[k])
            totals = np.bincount(rows, counts, n_rows)
            # One more row, empty and with all its mass left over, stands for every unseen history.
            arrays |= {
                f"keys_{k}": keys[k],
                f"weights_{k}": np.append(taken * np.bincount(rows, minlength=n_rows) / totals, 1.0),
                f"data_{k}": (counts - taken) / totals[rows],
                f"indices_{k}": grams % n_vocabulary,
                f"indptr_{k}": np.searchsorted(rows, np.arange(n_rows + 2)),
            }
        return cls(arrays, order, n_vocabulary)

    def distributions(self, histories: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Row i of `histories`, latest word first, predicts ``weights[i] * unigram + seen[i]``."""
        weights, seen = np.ones(len(histories)), sparse.csr_array((len(histories), self.n_vocabulary))
        for k, rows in enumerate(self._rows(histories), 1):
            left = self.arrays[f"weights_{k}"][rows]
            seen = sparse.diags_array(left) @ seen + self._tables[k][rows]
            weights *= left
        return weights, seen

    def probabilities(self, histories: np.ndarray) -> np.ndarray:
        """(n_histories, n_vocabulary): `distributions`, written out."""
        weights, seen = self.distributions(histories)
        return weights[:, None] * self.unigram + seen.toarray()

    def read(self, texts: Sequence[np.ndarray], context: int, entropy: bool = True) -> Iterator[np.ndarray]:
        """For each text, (n_words, 1 + entropy) nats: a word's log-probability, and the entropy before it."""
        rows = self._rows(_histories(texts, min(self.order, context), self.n_vocabulary))
        words = np.concatenate(texts)
        result = np.empty((len(words), 1 + entropy))
        result[:, 0] = np.log(self._probability(rows, words))
        if entropy:
            result[:, 1] = self._entropy(rows)
        return iter(np.split(result, np.cumsum([len(text) for text in texts[:-1]], dtype=int)))

    def _rows(self, histories: np.ndarray) -> np.ndarray:
        """(length, n_histories): the row of each history's latest k words in table k, for k from 1."""
        rows = np.zeros((histories.shape[1] + 1, len(histories)), dtype=np.int64)
        for k, earlier in enumerate(histories.T, 1):
            keys, code = self.arrays[f"keys_{k}"], rows[k - 1] * (self.n_vocabulary + 1) + earlier
            place = np.searchsorted(keys, code)
            rows[k] = np.where(keys.take(place, mode="clip") == code, place, len(keys))
        return rows[1:]

    def _probability(self, rows: np.ndarray, words: np.ndarray) -> np.ndarray:
        probability = self.unigram[words]
        for k, row in enumerate(rows if len(words) else (), 1):
            probability = self.arrays[f"weights_{k}"][row] * probability + self._tables[k][row, words]
        return probability

    def _entropy(self, rows: np.ndarray) -> np.ndarray:
        """That of the shorter history, scaled, and put right at the words that each history has seen."""
        entropy = _information(self.unigram).sum()
        for k, row in enumerate(rows, 1):
            distinct, firsts, places = np.unique(row, return_index=True, return_inverse=True)
            left, seen = self.arrays[f"weights_{k}"][distinct], self._tables[k][distinct].tocoo()
            base = left[seen.row] * self._probability(rows[: k - 1, firsts[seen.row]], seen.col)
            change = np.bincount(seen.row, _information(base + seen.data) - _information(base), len(left))
            entropy = left[places] * entropy + (_information(left) + change)[places]
        return entropy


class Ngram(Family):
    """Surprisal and entropy, but no activations."""

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        self.vocabulary = Vocabulary(source.settings["vocabulary"])
        self.model = KneserNey(read_weights(source), source.settings["order"], len(self.vocabulary))

    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        results = self.model.read([self.vocabulary.numbers(words) for words in texts], request.context)
        return [{"surprisal": -BITS * each[:, 0], "entropy": BITS * each[:, 1]} for each in results]

    def unknown(self, words: Words) -> np.ndarray:
        return self.vocabulary.numbers(words) == 0

    def log_probability(self, sentences: Sequence[str], context: int, progress: Progress) -> np.ndarray:
        texts = [self.vocabulary.numbers(sentence.split()) for sentence in sentences]
        return np.array([each.sum() for each in self.model.read(texts, context, entropy=False)])

    def prefix_tree(self, layer: int, context: int) -> "PrefixTree":
        from brainlm.lm.ngram_tree import ngram_tree

        return ngram_tree(self.model, self.vocabulary, context)

    def likely_words(self, before: Words, after: Words, n: int, context: int) -> list[tuple[str, float]]:
        history = _histories(
            [self.vocabulary.numbers([*before, "a"])], self.model.order, len(self.vocabulary)
        )
        probabilities = self.model.probabilities(history[-1:])[0]
        best = np.argsort(-probabilities, kind="stable")[:n]
        return [(self.vocabulary.types[word], float(probabilities[word])) for word in best]


def _histories(texts: Sequence[np.ndarray], order: int, bos: int) -> np.ndarray:
    """(n_words, order - 1): the words before each word, latest first."""
    words = np.concatenate(texts)
    places = np.concatenate([np.arange(len(text)) for text in texts])
    lags = np.arange(1, order)
    return np.where(
        places[:, None] >= lags, words.take(np.arange(len(words))[:, None] - lags, mode="clip"), bos
    )


def _information(probabilities: np.ndarray) -> np.ndarray:
    return -probabilities * np.log(probabilities)
