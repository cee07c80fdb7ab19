"""Tokens of a text, and the word that each belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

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


class Speller(Protocol):
    """A tokenizer as the readers use it. `Tokenizer` says what the methods do."""

    end: int | None

    @property
    def space_initial(self) -> frozenset[int]: ...

    def strings(self, texts: Sequence[str]) -> list[list[int]]: ...

    def texts(self, texts: Sequence[Sequence[str]], leading_space: bool = False) -> list[Tokens]: ...

    def words(self, words: Sequence[str], gap: str | None) -> list[list[int]]: ...

    def spell(self, token: int, within_text: bool) -> str: ...


class Tokenizer:
    """A Hugging Face tokenizer that adds no special tokens, reads none in the text, and never pads."""

    def __init__(self, pretrained: Any) -> None:
        self.pretrained = pretrained
        self.end: int | None = pretrained.eos_token_id
        self._backend = pretrained.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True

    def strings(self, texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each string as it stands."""
        return [each.ids for each in self._backend.encode_batch_fast(list(texts), add_special_tokens=False)]

    def sentences(self, texts: Sequence[str]) -> list[Tokens]:
        """Strings as they stand, cut into words where the tokenizer itself cuts them."""
        result = []
        for encoding in self._backend.encode_batch(list(texts), add_special_tokens=False):
            edges = np.flatnonzero(np.diff([-1, *encoding.word_ids, -2]))
            result.append(
                Tokens(np.array(encoding.ids, dtype=np.int64), edges, np.ones(len(edges), dtype=bool))
            )
        return result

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
        # One token covers several words, such as "." and ")". All the words that it touches are cut apart.
        words = [part.tolist() for part in np.split(ids, edges[1:-1])]
        begins = np.concatenate([[0], written.ends[:-1]])
        opens_token = np.isin(begins, starts) | written.spaced[:-1]
        cluster = np.cumsum(opens_token)
        for index in np.flatnonzero(np.isin(cluster, cluster[empty])):
            text = written.text[begins[index] : written.ends[index]]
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
    def space_initial(self) -> frozenset[int]:
        """The tokens that begin with a space. Empty if the tokenizer marks words otherwise."""
        second = self._backend.encode("a a", add_special_tokens=False).tokens[1:]
        mark = second[0][0] if second else ""
        if mark not in ("Ġ", "▁", " "):
            return frozenset()
        return frozenset(number for token, number in self._backend.get_vocab().items() if token[:1] == mark)

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens that the tokenizer would put before and after a text."""
        encoding = self._backend.encode("a")
        inner = np.flatnonzero(np.equal(encoding.special_tokens_mask, 0))
        return encoding.ids[: inner[0]], encoding.ids[inner[-1] + 1 :]

    def spell(self, token: int, within_text: bool) -> str:
        """A token as text. One that continues the word before it starts with ##, as in BERT."""
        text = self._backend.decode([token], skip_special_tokens=False)
        continues = (
            within_text and self.space_initial and token not in self.space_initial and text[:1].isalnum()
        )
        return "##" + text if continues else text.strip() or repr(text)
