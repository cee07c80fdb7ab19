"""Tokens of a text, and the word that each belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from brainlm.data.errors import InputError
from brainlm.lm.words import Written, write


@dataclass(frozen=True)
class Tokens:
    """A tokenised text.

    Attributes
    ----------
    ids : (n_tokens,), without special tokens.
    edges : (n_words + 1,); word i has the tokens edges[i]:edges[i + 1], and at least one.
    spaced : (n_words + 1,) whether a space comes before each word, and whether one would follow the last.
    """

    ids: np.ndarray
    edges: np.ndarray
    spaced: np.ndarray

    def sum_by_word(self, values: np.ndarray) -> np.ndarray:
        """(n_words, ...) sums of (n_tokens, ...) values."""
        return np.add.reduceat(values, self.edges[:-1], axis=0)

    def pool(self, values: np.ndarray, pooling: str) -> np.ndarray:
        """(n_words, n_units) from (n_tokens, n_units): each word's last token, or the mean of its tokens."""
        if pooling == "last":
            return values[self.edges[1:] - 1]
        return self.sum_by_word(values) / np.diff(self.edges).astype(np.float32)[:, None]


class Tokenizer:
    """A Hugging Face tokenizer that adds no special tokens, reads none in the text, and never pads."""

    def __init__(self, pretrained: Any) -> None:
        self.pretrained = pretrained
        self._backend = pretrained.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True

    def strings(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each string as it stands."""
        return [each.ids for each in self._backend.encode_batch_fast(list(texts), add_special_tokens=False)]

    def template(self, text: str) -> list[int]:
        """The tokens of a string in which special tokens are meant as such."""
        self._backend.encode_special_tokens = False
        try:
            return self.strings([text])[0]
        finally:
            self._backend.encode_special_tokens = True

    def texts(self, texts: Sequence[Sequence[str]], leading_space: bool = False) -> list[Tokens]:
        """Tokenises each text once, and gives each token to the word in which it starts."""
        leading_space = leading_space and not self._adds_space
        written = [write(words, leading_space) for words in texts]
        encoded = self._backend.encode_batch([each.text for each in written], add_special_tokens=False)
        return [self._align(*pair) for pair in zip(written, encoded, strict=True)]

    def words(self, words: Sequence[str], gap: str | None) -> list[list[int]]:
        """Each word's tokens when `gap` is written before it; None at the start of a text."""
        if gap is None or gap == " ":
            return [text.ids.tolist() for text in self.texts([[word] for word in words], gap == " ")]
        return [self._attached(gap + word) or [self._unknown(word)] for word in words]

    def _attached(self, text: str) -> list[int]:
        """The tokens of `text` when it follows other text without a space."""
        # Alone, some tokenizers would put a space before it.
        encoding = self._backend.encode("\n" + text, add_special_tokens=False)
        return [token for token, (_, end) in zip(encoding.ids, encoding.offsets, strict=True) if end > 1]

    def _align(self, written: Written, encoding: Any) -> Tokens:
        ids = np.array(encoding.ids, dtype=np.int64)
        starts = np.array([start for start, _ in encoding.offsets])
        edges = np.concatenate([[0], np.searchsorted(starts, written.ends[:-1]), [len(ids)]])
        empty = np.flatnonzero(np.diff(edges) == 0)
        if not len(empty):
            return Tokens(ids, edges, written.spaced)
        # One token covers several words, such as "." and ")". Those words are tokenised one by one.
        words = [part.tolist() for part in np.split(ids, edges[1:-1])]
        apart = set(empty.tolist())
        for index in empty:
            while index > 0 and not written.spaced[index] and index - 1 not in apart:
                index -= 1
                apart.add(index)
                if starts[edges[index]] == (written.ends[index - 1] if index else 0):
                    break
        for index in sorted(apart):
            # A token that starts in a retokenised word may have reached into the next one.
            while (
                index + 1 < len(words)
                and not written.spaced[index + 1]
                and index + 1 not in apart
                and starts[edges[index + 1]] > written.ends[index]
            ):
                index += 1
                apart.add(index)
        for index in apart:
            text = written.text[written.ends[index - 1] if index else 0 : written.ends[index]]
            alone = self.strings([text])[0] if index == 0 or written.spaced[index] else self._attached(text)
            words[index] = alone or [self._unknown(text)]
        return Tokens(np.concatenate(words), np.cumsum([0, *map(len, words)]), written.spaced)

    def _unknown(self, text: str) -> int:
        if self.pretrained.unk_token_id is None:
            raise InputError(f"The model's tokenizer has no token for the word {text!r}. Remove that word.")
        return self.pretrained.unk_token_id

    @cached_property
    def _adds_space(self) -> bool:
        return self.strings(["a"])[0][0] in self.space_initial

    @cached_property
    def space_initial(self) -> np.ndarray:
        """Numbers of the tokens that begin with a space. Empty if the tokenizer marks words otherwise."""
        second = self._backend.encode("a a", add_special_tokens=False).tokens[1:]
        mark = second[0][0] if second else ""
        if mark not in ("Ġ", "▁", " "):
            return np.empty(0, dtype=np.int64)
        return np.array([number for token, number in self._backend.get_vocab().items() if token[:1] == mark])
