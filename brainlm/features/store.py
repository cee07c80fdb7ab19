"""A language model's per-word outputs, computed once."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.progress import Progress, silent
from brainlm.io.cache import ArrayCache, digest
from brainlm.lm.model import LanguageModel

# Raise this whenever a change to brainlm changes what a model gives for the same text and options.
_VERSION = 1

Text = Sequence[str]


class FeatureStore:
    """Caches by model revision, options and text, in `folder`, `BRAINLM_CACHE` or the user's cache folder."""

    def __init__(
        self, lm: LanguageModel, folder: Path | str | None = None, progress: Progress = silent
    ) -> None:
        self.lm = lm
        self.progress = progress
        self._cache = ArrayCache(folder)

    def prepare(self, texts: Sequence[Text], names: Sequence[str], **options: Any) -> None:
        """Runs the model once over the texts that lack any of `names`.

        `names` are keys of `LanguageModel.analyse` (``layer_<k>``, ``surprisal``, ``entropy``), and `options`
        are its other keywords.
        """
        absent = {
            text: [name for name in names if self._key(text, name, options) not in self._cache]
            for text in map(tuple, texts)
        }
        missing = [text for text, lacking in absent.items() if lacking]
        if not missing:
            return
        wanted = {name for lacking in absent.values() for name in lacking}
        layers = sorted(int(name.removeprefix("layer_")) for name in wanted if name.startswith("layer_"))
        surprisal = not wanted.isdisjoint({"surprisal", "entropy"})
        outputs = self.lm.analyse(
            missing, layers=layers, surprisal=surprisal, progress=self.progress, **options
        )
        for text, output in zip(missing, outputs, strict=True):
            for name, values in output.items():
                self._cache.write(self._key(text, name, options), values)

    def values(
        self, texts: Sequence[Text], name: str, alongside: Sequence[str] = (), **options: Any
    ) -> list[np.ndarray]:
        """One output for each text: (n_words,) or (n_words, n_units).

        If the model has to run, the same pass also fills the cache with the outputs named `alongside`.
        """
        found = [self._cache.read(self._key(text, name, options)) for text in texts]
        missing = [text for text, values in zip(texts, found, strict=True) if values is None]
        self.prepare(missing, [name, *alongside], **options)
        again = iter(self.values(missing, name, **options) if missing else ())
        return [next(again) if values is None else values for values in found]

    def derived(self, text: Text, name: str, compute: Callable[[], np.ndarray], **options: Any) -> np.ndarray:
        """Any other function of the model and a text. `options` must hold all else that it depends on."""
        key = self._key(text, name, options)
        values = self._cache.read(key)
        if values is None:
            values = compute()
            self._cache.write(key, values)
        return values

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
