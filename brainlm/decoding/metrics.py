"""How close a text is to what was heard."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlm.data.transcript import Transcript
from brainlm.data.words import bare_word
from brainlm.stats.scores import ratio

WINDOW_SECONDS = 20.0
WINDOW_STEP = 10.0


def spoken_words(words: Sequence[str]) -> list[str]:
    """Words as they are compared: without case or punctuation."""
    return [bare for word in words if (bare := bare_word(word))]


def word_error_rate(reference: Sequence[str], decoded: Sequence[str]) -> float:
    """Substitutions, insertions and deletions per word of the reference."""
    return word_error_rates([reference], [decoded])[0, 0]


def word_error_rates(references: Sequence[Sequence[str]], texts: Sequence[Sequence[str]]) -> np.ndarray:
    """(n_texts, n_references) `word_error_rate` of every pair."""
    numbers = {word: number for number, word in enumerate({word for each in references for word in each})}
    lengths = np.array([len(each) for each in references])
    truth, columns = np.full((len(references), lengths.max()), -1), np.arange(lengths.max() + 1)
    for row, reference in zip(truth, references, strict=True):
        row[: len(reference)] = [numbers[word] for word in reference]
    rates = []
    for text in texts:
        distances = np.tile(columns, (len(references), 1))
        for word in text:
            steps = distances + 1
            steps[:, 1:] = np.minimum(steps[:, 1:], distances[:, :-1] + (truth != numbers.get(word, -1)))
            distances = np.minimum.accumulate(steps - columns, axis=1) + columns
        rates.append(distances[np.arange(len(references)), lengths] / lengths)
    return np.array(rates)


def unigram_precision(reference: Sequence[str], decoded: Sequence[str]) -> float:
    """BLEU-1 without a brevity penalty: the share of decoded words that the reference has, as often."""
    return (Counter(decoded) & Counter(reference)).total() / max(1, len(decoded))


def bert_score(reference: np.ndarray, decoded: np.ndarray) -> float:
    """The F1 of greedy matches between two texts' (n_tokens, n_units) unit vectors (Zhang et al. 2020)."""
    if not (len(reference) and len(decoded)):
        return 0.0
    cosines = reference @ decoded.T
    recall, precision = cosines.max(axis=1).mean(), cosines.max(axis=0).mean()
    return float(2 * recall * precision / (recall + precision))


class SharedWords:
    """Stands in for a text encoder where none can be had: texts are alike as far as they share words."""

    name = "words"

    def embed(self, texts: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """As `TextEmbedder.embed`, from a fixed random direction for each word."""
        directions = {
            word: np.random.default_rng(zlib.crc32(word.encode())).choice(np.array([-1, 1], "f4"), 1024) / 32
            for word in set(" ".join(texts).split())
        }
        tokens = [
            np.array([directions[word] for word in dict.fromkeys(text.split())]).reshape(-1, 1024)
            for text in texts
        ]
        sums = np.array([each.sum(axis=0) for each in tokens])
        return ratio(sums, np.linalg.norm(sums, axis=1, keepdims=True)), tokens


@dataclass(frozen=True, eq=False)
class Windows:
    """Overlapping stretches of a run, by their (n_windows,) `starts` in seconds."""

    starts: np.ndarray

    @classmethod
    def over(cls, reference: Transcript, first: float, last: float) -> "Windows":
        """Those between two times in which the reference has words."""
        spoken = reference.midpoints
        starts = np.arange(
            max(first, reference.onsets.min()), min(last, spoken.max()) - WINDOW_STEP, WINDOW_STEP
        )
        return cls(starts[np.array([bool(words) for words in cls(starts).words(reference)], dtype=bool)])

    def words(self, text: Transcript) -> list[list[str]]:
        """The words of each window."""
        words, times = np.array(text.words, dtype=object), text.midpoints
        return [
            spoken_words(words[(times >= start) & (times < start + WINDOW_SECONDS)]) for start in self.starts
        ]

    @property
    def apart(self) -> np.ndarray:
        """(n_windows, n_windows): whether two windows share no moment."""
        return np.abs(self.starts[:, None] - self.starts) >= WINDOW_SECONDS - 1e-6


def window_scores(similarity: np.ndarray, apart: np.ndarray) -> dict[str, np.ndarray]:
    """For each decoded window (row) against the reference's (columns): its similarity to its own, the gain
    over the mean of those `apart`, and the share of those that it beats."""
    own, n_others = similarity.diagonal(), apart.sum(axis=1)
    beaten = (np.sign(own[:, None] - similarity) + 1) / 2
    return {
        "similarity": own,
        "similarity_gain": own - (similarity * apart).sum(axis=1) / n_others,
        "identification": (beaten * apart).sum(axis=1) / n_others,
    }
