"""Several language models on the same recordings and the same splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from brainlm.encoding.group import GROUP
from brainlm.encoding.model import EncodingModel
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.encoding.splits import ROTATION_WIDENING
from brainlm.encoding.stories import story_labels
from brainlm.stats.paired import paired_test
from brainlm.stats.scores import false_discovery


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """The models' `results`, side by side.

    Attributes
    ----------
    models : a row per model, subject and region. Columns: model, subject, region, layer, bits_per_word,
        bits_scale, unknown_words, r, r_baseline, r_gain, p_gain, q_gain.
    pairs : a row per pair of models, subject and region. Columns: subject, region, model, other, difference
        (the first's r less the other's), se, p, q.
    """

    results: tuple[EncodingResult, ...]
    models: pd.DataFrame
    pairs: pd.DataFrame

    def winners(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """For each target of one subject: which model has the best r, and whether its gain is significant."""
        scores = [result.subjects[position].scores for result in self.results]
        best = np.argmax([each["r"] for each in scores], axis=0)
        q = np.array([each["q_gain"] for each in scores])[best, np.arange(len(best))]
        return best, q * len(scores) < 0.05


def text_scores(encoder: EncodingModel, result: EncodingResult) -> pd.DataFrame:
    """How well a model predicts the held-out words: a row per subject, and one for the group."""
    lm, rows = encoder.lm, []
    heard = {each.subject: list(each.stretches.texts) for each in result.subjects}
    heard[GROUP] = list(dict.fromkeys(text for texts in heard.values() for text in texts))
    unknown = {text: lm.unknown(text) for text in heard[GROUP]}
    bits = {text: np.full(len(text), np.nan) for text in heard[GROUP]}
    if lm.has_surprisal:
        bits = dict(zip(bits, encoder.source.prediction(heard[GROUP], "surprisal"), strict=True))
    for subject, texts in heard.items():
        means = [pd.Series(np.concatenate([each[text] for text in texts])).mean() for each in (bits, unknown)]
        rows.append((subject, *means, lm.surprisal_scale))
    return pd.DataFrame(rows, columns=["subject", "bits_per_word", "unknown_words", "bits_scale"])


def compare_models(results: Sequence[EncodingResult], texts: Mapping[str, pd.DataFrame]) -> ComparisonResult:
    """From results for the same subjects in the same order, and each model's `text_scores` by its name."""
    tables = []
    for result in results:
        scores = result.regions[["subject", "region", "r", "r_baseline", "r_gain", "p_gain", "q_gain"]]
        layers = scores["subject"].map({each.subject: each.layer for each in result.subjects}).astype("Int64")
        table = scores.assign(layer=layers).merge(texts[result.model], on="subject")
        tables.append(table.assign(model=result.model)[["model", *table.columns]])
    n_subjects = len(results[0].subjects)
    sets = {each.subject: slice(k, k + 1) for k, each in enumerate(results[0].subjects)}
    pairs = []
    for subject, chosen in (sets | ({GROUP: slice(None)} if n_subjects > 1 else {})).items():
        own = pd.concat(
            _paired(one.subjects[chosen], other.subjects[chosen]).assign(model=one.model, other=other.model)
            for one, other in combinations(results, 2)
        )
        pairs.append(own.assign(subject=subject, q=false_discovery(own["p"].to_numpy())))
    columns = ["subject", "region", "model", "other", "difference", "se", "p", "q"]
    return ComparisonResult(
        tuple(results), pd.concat(tables, ignore_index=True), pd.concat(pairs, ignore_index=True)[columns]
    )


def _paired(ones: Sequence[SubjectResult], others: Sequence[SubjectResult]) -> pd.DataFrame:
    """Repeats, and subjects who heard the same stretch, count as one draw of it."""
    places = [place for each in ones for place in each.stretches.places]
    stories = list(dict.fromkeys(story for story, _, _ in places))
    labels = dict(zip(stories, story_labels(stories), strict=True))
    keys = np.array([str((labels[story], *place)) for story, *place in places])
    differences = pd.concat(
        pd.DataFrame(one.stretches.parts - other.stretches.parts, columns=one.membership.names)
        for one, other in zip(ones, others, strict=True)
    )
    n_subjects = pd.concat(each.regions["region"] for each in ones).value_counts()[differences.columns]
    parts = differences.groupby(keys).sum() / n_subjects
    sizes = pd.Series(np.concatenate([each.stretches.sizes for each in ones])).groupby(keys).sum()
    widening = ROTATION_WIDENING if any(each.stretches.rotating for each in ones) else 1.0
    error, p = paired_test(parts.to_numpy(), sizes.to_numpy(), widening)
    return pd.DataFrame({"region": parts.columns, "difference": parts.sum().to_numpy(), "se": error, "p": p})
