"""A language model's per-word outputs, computed once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.progress import Progress, silent
from brainlm.io.cache import ArrayCache, digest
from brainlm.lm.model import LanguageModel

# Raise this whenever a change to brainlm changes what a model gives for the same text and options.
_VERSION = 1
# A file for each sentence of a corpus would cost more than a small model does, so they share files.
_MANY_TEXTS, _BLOCK_TEXTS = 1000, 250

Text = Sequence[str]


class FeatureStore:
    """Caches by model revision, options and text, in `folder`, `BRAINLM_CACHE` or the user's cache folder."""

    def __init__(
        self, lm: LanguageModel, folder: Path | str | None = None, progress: Progress = silent
    ) -> None:
        self.lm = lm
        self.progress = progress
        self._cache = ArrayCache(folder)

    def values(
        self, texts: Sequence[Text], name: str, alongside: Sequence[str] = (), **options: Any
    ) -> list[np.ndarray]:
        """An output of `LanguageModel.analyse`, whose other keywords are `options`, for each text.

        If the model has to run, the same pass also fills the cache with the outputs named `alongside`.
        """
        distinct = list(dict.fromkeys(map(tuple, texts)))
        size = 1 if len(distinct) <= _MANY_TEXTS else _BLOCK_TEXTS
        blocks = [distinct[first : first + size] for first in range(0, len(distinct), size)]
        entries: list = [block[0] if size == 1 else block for block in blocks]

        def compute(missing: list[int]) -> Iterator[dict[str, np.ndarray]]:
            wanted = {name} | {
                other
                for other in alongside
                if not all(self._key(entries[k], other, options) in self._cache for k in missing)
            }
            outputs = self.lm.analyse(
                [text for k in missing for text in blocks[k]],
                layers=sorted(int(each.removeprefix("layer_")) for each in wanted if "layer_" in each),
                surprisal=not wanted.isdisjoint({"surprisal", "entropy"}),
                progress=self.progress,
                **options,
            )
            for k in missing:
                read = list(islice(outputs, len(blocks[k])))
                yield {key: np.concatenate([each.pop(key) for each in read]) for key in list(read[0])}
            next(outputs, None)  # Ends its progress bar.

        joined = self.derived_together(entries, name, compute, [options] * len(blocks))
        found = {
            text: values
            for block, whole in zip(blocks, joined, strict=True)
            for text, values in zip(block, np.split(whole, np.cumsum(list(map(len, block)))), strict=False)
        }
        return [found[tuple(text)] for text in texts]

    def derived(self, text: Text, name: str, compute: Callable[[], np.ndarray], **options: Any) -> np.ndarray:
        """Any other function of the model and a text. `options` must hold all else that it depends on."""
        return self.derived_together([text], name, lambda _: [{name: compute()}], [options])[0]

    def derived_together(
        self,
        texts: Sequence[Text],
        name: str,
        compute: Callable[[list[int]], Iterable[dict[str, np.ndarray]]],
        options: Sequence[dict[str, Any]],
    ) -> list[np.ndarray]:
        """As `derived`, with `options` for each text, where one pass reads many texts and gives many outputs.

        `compute` takes the positions of the texts that lack `name`, and yields the outputs of each by name.
        """
        keys = [self._key(text, name, own) for text, own in zip(texts, options, strict=True)]
        positions = {key: position for position, key in enumerate(keys)}
        found = {key: values for key in positions if (values := self._cache.read(key)) is not None}
        missing = [position for key, position in positions.items() if key not in found]
        for position, outputs in zip(missing, compute(missing) if missing else (), strict=True):
            found[keys[position]] = outputs[name]
            for other, values in outputs.items():
                self._cache.write(self._key(texts[position], other, options[position]), values)
        return [found[key] for key in keys]

    def _key(self, text: Text, name: str, options: dict[str, Any]) -> str:
        given = {option: value for option, value in options.items() if value is not None}
        return digest(_VERSION, self.lm.revision, name, given, list(text))
