"""A decoded text against the truth, each score beside two nulls.

Fluent text of the right length scores well on its own, so both nulls keep the prior and the word rate: texts
drawn from the prior at the decoded word times, and the decoded text itself at other times.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
import pandas as pd
from scipy import special

from brainlm.data.errors import InputError
from brainlm.data.transcript import Transcript
from brainlm.decoding.decoder import Decoded, TextDecoder
from brainlm.decoding.metrics import (
    WINDOW_SECONDS,
    WINDOW_STEP,
    SharedWords,
    Windows,
    bert_score,
    spoken_words,
    unigram_precision,
    window_scores,
    word_error_rate,
)
from brainlm.lm.similarity import TextEmbedder

Embedder = TextEmbedder | SharedWords

N_NULL_TEXTS = 16
MIN_WINDOWS = 6
# Each null text is joined from this many pieces, which are drawn side by side.
_PIECES = 3
_MAX_SHIFTS = 60
# Neighbouring shifts share most of their windows, so about this many count as one draw.
_SHIFTS_PER_DRAW = 2


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One run's scores.

    Attributes
    ----------
    scores : a row per metric. Columns: metric, value, then null, null_mean, z and p for the null that is
        harder to beat, then prior_mean, prior_p, shift_mean and shift_p. A positive z beats the null.
    windows : a row per window. Columns: start, confidence, similarity, similarity_gain, identification.
    similarity : (n_windows, n_windows) cosines, of decoded windows (rows) with the reference's.
    draws : a row per draw of a null. Columns: null ("prior" or "shift"), and one per metric.
    """

    reference: Transcript
    scores: pd.DataFrame
    windows: pd.DataFrame
    similarity: np.ndarray
    draws: pd.DataFrame


def null_texts(decoder: TextDecoder, n_words: int, seed: int = 0) -> list[list[str]]:
    """Texts from the decoder's prior, with at least `n_words` each."""
    pieces = decoder.sample(N_NULL_TEXTS * _PIECES, -(-n_words // _PIECES), seed)
    return [list(chain(*pieces[first::N_NULL_TEXTS])) for first in range(N_NULL_TEXTS)]


def scoring_windows(reference: Transcript, span: tuple[float, float]) -> Windows:
    """Refuses a run that is too short to score."""
    windows = Windows.over(reference, *span)
    if len(windows.starts) < MIN_WINDOWS:
        raise InputError(
            f"{reference.source}: scoring needs about {(MIN_WINDOWS + 1) * WINDOW_STEP:.0f} s of "
            f"speech within "
            "the run. Leave its transcript empty to decode it without scores."
        )
    return windows


def evaluate_text(
    decoded: Decoded, reference: Transcript, nulls: Sequence[Sequence[str]], embedder: Embedder
) -> Evaluation:
    """Scores a decoded run. `nulls` come from `null_texts`."""
    windows, text = scoring_windows(reference, decoded.span), decoded.transcript
    first, last = decoded.span
    covered = (reference.midpoints > first - WINDOW_SECONDS) & (reference.midpoints < last + WINDOW_SECONDS)
    truth = spoken_words(list(compress(reference.words, covered)))
    true_windows = windows.words(reference)
    true_vectors, true_tokens = embedder.embed([" ".join(words) for words in true_windows])
    n_windows = len(true_windows)

    def scorer(candidate: Transcript) -> tuple[Callable[[int], dict[str, float]], np.ndarray]:
        words, own_windows = spoken_words(candidate.words), windows.words(candidate)
        vectors, tokens = embedder.embed([" ".join(each) for each in own_windows])
        similarity = vectors @ true_vectors.T

        def at(shift: int) -> dict[str, float]:
            moved, cut = np.roll(np.arange(n_windows), -shift), len(words) * shift // n_windows
            pairs = list(enumerate(moved))
            return {
                "wer": word_error_rate(truth, words[cut:] + words[:cut]),
                "bleu1": float(
                    np.mean([unigram_precision(true_windows[k], own_windows[j]) for k, j in pairs])
                ),
                "bertscore": float(np.mean([bert_score(true_tokens[k], tokens[j]) for k, j in pairs])),
            } | {
                name: float(each.mean())
                for name, each in window_scores(similarity[moved], windows.apart).items()
            }

        return at, similarity

    at, similarity = scorer(text)
    shifts = np.unique(np.linspace(2, n_windows - 2, _MAX_SHIFTS).round().astype(int))
    draws = pd.DataFrame(
        [{"null": "prior"} | scorer(replace(text, words=words[: len(text)]))[0](0) for words in nulls]
        + [{"null": "shift"} | at(shift) for shift in shifts]
    )
    scores = pd.DataFrame([_tested(metric, value, draws) for metric, value in at(0).items()])
    inside = (text.midpoints >= windows.starts[:, None]) & (
        text.midpoints < windows.starts[:, None] + WINDOW_SECONDS
    )
    confidence = inside @ decoded.words["confidence"].to_numpy() / np.maximum(inside.sum(axis=1), 1)
    by_window = pd.DataFrame(
        {"start": windows.starts, "confidence": confidence, **window_scores(similarity, windows.apart)}
    )
    return Evaluation(reference, scores, by_window, similarity, draws)


def _tested(metric: str, value: float, draws: pd.DataFrame) -> dict[str, str | float]:
    """One-sided tests of the value as one more draw from each null, whose tail is taken as Student's."""
    tests = {}
    for null, values in draws.groupby("null")[metric]:
        n_draws = max(2, len(values) / (_SHIFTS_PER_DRAW if null == "shift" else 1))
        better = values.mean() - value if metric == "wer" else value - values.mean()
        z = better / values.std() if values.std() > 1e-9 else 0.0
        tests[null] = {
            "null_mean": values.mean(),
            "z": z,
            "p": special.stdtr(n_draws - 1, -z / np.sqrt(1 + 1 / n_draws)),
        }
    harder = max(tests, key=lambda null: tests[null]["p"])
    row = {"metric": metric, "value": value, "null": harder, **tests[harder]}
    for null, test in tests.items():
        row |= {f"{null}_mean": test["null_mean"], f"{null}_p": test["p"]}
    return row
