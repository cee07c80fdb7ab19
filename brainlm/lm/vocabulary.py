"""A closed list of words, for the models that know whole words only."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from brainlm.data.words import bare_word
from brainlm.lm.tokens import Tokens

UNKNOWN = "<unk>"


def word_type(word: str) -> str:
    """A word in lower case without the punctuation around it. Bare punctuation is a word of its own."""
    return bare_word(word) or word


class Vocabulary:
    """Numbers words: 0 is every unknown word, and `bos`, which is never predicted, comes after the last."""

    end: int | None = None
    space_initial: frozenset[int] = frozenset()

    def __init__(self, types: Sequence[str]) -> None:
        self.types = [UNKNOWN, *types]
        self.bos = len(self.types)
        self._numbers = {word: number for number, word in enumerate(self.types)}

    @classmethod
    def of(cls, texts: Iterable[Sequence[str]], min_count: int, max_words: int) -> "Vocabulary":
        """The commonest words among those that occur at least `min_count` times."""
        counts = Counter(word_type(word) for words in texts for word in words)
        return cls([word for word, count in counts.most_common(max_words) if count >= min_count])

    def __len__(self) -> int:
        return len(self.types)

    def numbers(self, words: Sequence[str]) -> np.ndarray:
        """(n_words,)."""
        return np.array([self._numbers.get(word_type(word), 0) for word in words], dtype=np.int64)

    def strings(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.numbers(text.split()).tolist() for text in texts]

    def texts(self, texts: Sequence[Sequence[str]], leading_space: bool = False) -> list[Tokens]:
        return [
            Tokens(self.numbers(words), np.arange(len(words) + 1), np.ones(len(words) + 1, dtype=bool))
            for words in texts
        ]

    def words(self, words: Sequence[str], gap: str | None) -> list[list[int]]:
        return self.numbers(words)[:, None].tolist()

    def spell(self, token: int, within_text: bool) -> str:
        return self.types[token]
