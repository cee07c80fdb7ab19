"""Baselines without context: each word is one vector, which is layer 0. An unknown word is all zeros."""

import codecs
import hashlib
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress
from brainlm.lm.family import Analysis, Family, Request, Words
from brainlm.lm.sources import Source
from brainlm.lm.vocabulary import Vocabulary, word_type


class _Static(Family):
    def analyse(self, texts: Sequence[Words], request: Request, progress: Progress) -> list[Analysis]:
        return [{"layer_0": self.embeddings(words)} for words in texts]


class OneHot(_Static):
    """A column for each of the commonest English words, or for each word of a trained model."""

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        if source.inner:
            self._vocabulary = Vocabulary(source.inner.settings["vocabulary"])
        else:
            import wordfreq

            self._vocabulary = Vocabulary(wordfreq.top_n_list("en", source.settings["n_units"]))

    def unknown(self, words: Words) -> np.ndarray:
        return self._vocabulary.numbers(words) == 0

    def embeddings(self, words: Words) -> np.ndarray:
        columns = np.arange(1, len(self._vocabulary))
        return (self._vocabulary.numbers(words)[:, None] == columns).astype(np.float32)


class RandomVectors(_Static):
    """Standard normal vectors, seeded by the word itself, so that a word has the same one in every text."""

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        self._n_units = source.settings["n_units"]

    def unknown(self, words: Words) -> np.ndarray:
        return np.zeros(len(words), dtype=bool)

    def embeddings(self, words: Words) -> np.ndarray:
        vectors = {word: self._draw(word_type(word)) for word in set(words)}
        return np.stack([vectors[word] for word in words])

    def _draw(self, word: str) -> np.ndarray:
        seed = int.from_bytes(hashlib.sha256(word.encode()).digest()[:16])
        return np.random.default_rng(seed).standard_normal(self._n_units, dtype=np.float32)


class InputEmbeddings(_Static):
    """Another model's input embeddings, without positions or context."""

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        assert source.inner is not None
        self._model = source.inner.load(device, dtype)

    def unknown(self, words: Words) -> np.ndarray:
        return self._model.unknown(words)

    def embeddings(self, words: Words) -> np.ndarray:
        return self._model.embeddings(words)


class VectorFile(_Static):
    """word2vec, fastText or GloVe text. Only the lines of the words that are asked for are parsed."""

    def __init__(self, source: Source, device: str | None, dtype: str) -> None:
        self._path = Path(source.location)
        self._places: dict[bytes, tuple[int, int]] = {}
        self._n_units = offset = 0
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                fields = line.removeprefix(codecs.BOM_UTF8).split(maxsplit=2)
                is_header = number == 1 and len(fields) == 2 and all(map(bytes.isdigit, fields))
                if fields and not is_header:
                    self._n_units = self._n_units or len(self._parse(line, number))
                    # GloVe has a few entries of several words, such as "at name@domain.com".
                    if len(fields) < 2 or fields[1][-1:].isdigit():
                        self._places.setdefault(fields[0], (offset, number))
                offset += len(line)
        if not self._places:
            raise InputError(f"{self._path} holds no word vectors. Give a word2vec or GloVe text file.")

    def _parse(self, line: bytes, number: int) -> np.ndarray:
        try:
            vector = np.array([float(field) for field in line.split()[1:]], dtype=np.float32)
        except ValueError:
            vector = np.empty(0, dtype=np.float32)
        if not len(vector) or len(vector) != (self._n_units or len(vector)) or not np.isfinite(vector).all():
            raise InputError(
                f"{self._path}, line {number}: expected a word and {self._n_units or 'its'} numbers, as in a "
                "word2vec or GloVe text file. Save binary or compressed vectors as text first."
            )
        return vector

    def _place(self, word: str) -> tuple[int, int] | None:
        forms = (form.encode() for form in (word, word.strip(string.punctuation), word_type(word)))
        return next((self._places[form] for form in forms if form in self._places), None)

    def unknown(self, words: Words) -> np.ndarray:
        return np.array([self._place(word) is None for word in words])

    def embeddings(self, words: Words) -> np.ndarray:
        vectors = dict.fromkeys(words, np.zeros(self._n_units, dtype=np.float32))
        with self._path.open("rb") as file:
            for word in vectors:
                if place := self._place(word):
                    file.seek(place[0])
                    vectors[word] = self._parse(file.readline(), place[1])
        return np.stack([vectors[word] for word in words])
