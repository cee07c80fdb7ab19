"""Per-word surprisal and activations of a file's texts."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.settings import Settings
from brainlm.features.store import FeatureStore
from brainlm.io.texts import Texts
from brainlm.lm.model import LanguageModel


class WordSettings(Settings):
    """Options of `LanguageModel.analyse`. By default `whole_text` holds unless the words are timed."""

    layers: tuple[int, ...] = ()
    context: int | None = None
    boundary_correction: bool = True
    leading_space: bool = False
    pooling: Literal["last", "mean"] = "last"
    whole_text: bool | None = None

    def keywords(self, lm: LanguageModel, texts: Texts) -> dict[str, Any]:
        """Without the defaults, so that other analyses find the same entries in the cache."""
        whole_text = lm.bidirectional and (not texts.timed if self.whole_text is None else self.whole_text)
        given = self.model_dump(exclude_defaults=True, exclude={"layers", "whole_text"})
        return given | ({"whole_text": True} if whole_text else {})


def surprisal_table(
    texts: Texts, lm: LanguageModel, settings: WordSettings, progress: Progress = silent
) -> pd.DataFrame:
    """The input's rows with `surprisal` and `entropy` in bits. Columns of those names become ``*_given``."""
    lm.require_surprisal()
    names = ("surprisal", "entropy")
    renamed = {name: f"{name}_given" for name in names if name in texts.rows}
    if clash := [name for name in renamed.values() if name in texts.rows]:
        raise InputError(f"The table has both {clash[0].removesuffix('_given')} and {clash[0]}. Rename one.")
    values = _values(texts, lm, names, settings, progress)
    columns = {name: np.append(values[name], np.nan)[texts.word_of_row] for name in names}
    return texts.rows.rename(columns=renamed).assign(**columns)


def extract_activations(
    texts: Texts,
    lm: LanguageModel,
    settings: WordSettings,
    progress: Progress = silent,
) -> dict[str, np.ndarray]:
    """`words` and ``layer_<k>`` (n_words, n_units), in the order of the input's rows that are words."""
    names = [f"layer_{layer}" for layer in lm.check_layers(settings.layers or None)]
    values = _values(texts, lm, names, settings, progress)
    order = texts.word_of_row[texts.word_of_row >= 0]
    words = np.array([word for text in texts.texts for word in text], dtype=str)
    return {"words": words[order]} | {name: values.pop(name)[order] for name in list(values)}


def tell(texts: Texts, lm: LanguageModel, settings: WordSettings, say: Callable[[str], None]) -> None:
    """Says what was inferred, what the model saw, and how many words it did not know."""
    for note in texts.notes:
        say(note)
    if lm.bidirectional:
        whole_text = "whole_text" in settings.keywords(lm, texts)
        say(
            f"{lm.name} saw "
            + ("later words too (--left-context hides them)." if whole_text else "no later words.")
        )
    words = [word for text in texts.texts for word in text]
    if n_unknown := int(FeatureStore(lm).derived(words, "unknown", lambda: lm.unknown(words)).sum()):
        say(f"{n_unknown:,} of {len(words):,} words are unknown to {lm.name}.")


def _values(
    texts: Texts, lm: LanguageModel, names: Sequence[str], settings: WordSettings, progress: Progress
) -> dict[str, np.ndarray]:
    store, keywords = FeatureStore(lm, progress=progress), settings.keywords(lm, texts)
    return {name: np.concatenate(store.values(texts.texts, name, names, **keywords)) for name in names}
