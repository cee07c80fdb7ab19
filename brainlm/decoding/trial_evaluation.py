"""Rankings and descriptions of trials against the truth, beside their scores for shuffled responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from brainlm.data.trials import Trials
from brainlm.decoding.evaluation import Embedder
from brainlm.decoding.metrics import spoken_words, unigram_precision, word_error_rates
from brainlm.decoding.trial_decoder import DecodedTrials, TrialDecoder
from brainlm.encoding.trials import Links, text_key

N_PERMUTATIONS = 9999
MIN_STIMULI = 2
_LOWER_IS_BETTER = ("rank", "wer")


@dataclass(frozen=True, eq=False)
class TrialEvaluation:
    """The scores of some trials. Their own stimuli are the candidates, and each counts once.

    Attributes
    ----------
    scores : a row per metric. Columns: metric, value, null_mean, z, p, chance, n_candidates. A positive z is
        better than the null.
    trials : a row per scored trial. Columns: run, trial, best_candidate, rank.
    """

    scores: pd.DataFrame
    trials: pd.DataFrame


def seen_in_training(decoder: TrialDecoder, trials: Trials) -> np.ndarray:
    """(n_trials,) whether each shares a text, picture or group with a training trial."""
    both = Trials.joined([decoder.trained_.seen, trials])
    training, own = np.split(Links.of(both).clusters, [len(both) - len(trials)])
    return np.isin(own, training)


def evaluate_trials(
    decoder: TrialDecoder, decoded: Sequence[DecodedTrials], embedder: Embedder, seed: int = 0
) -> TrialEvaluation | None:
    """Scores the trials that have a text and are new to the decoder; None if they show too few stimuli."""
    trials = Trials.joined([each.trials for each in decoded])
    rows = np.flatnonzero((np.array(trials.texts) != "") & ~seen_in_training(decoder, trials))
    trials, links = trials.take(rows), Links.of(trials)
    _, firsts, stimuli = np.unique(links.stimuli[rows], return_index=True, return_inverse=True)
    if len(firsts) < MIN_STIMULI:
        return None
    table = pd.concat([each.table.assign(run=each.run) for each in decoded]).iloc[rows]
    wordings = {text_key(text): row for row, text in reversed(list(enumerate(trials.texts)))}
    texts, owners = [trials.texts[row] for row in wordings.values()], stimuli[list(wordings.values())]

    # Each of these is (n_trials, n_stimuli): the trial's score if that stimulus had been shown.
    values = np.vstack([each.values for each in decoded])[rows]
    likelihoods = _means(decoder.log_likelihoods(texts, values).T, owners).T
    ranks = stats.rankdata(-likelihoods, axis=1)
    metrics = {"top1": ranks <= 1, "top5": ranks <= 5, "rank": ranks, "pairwise": _beaten(likelihoods)}
    if "decoded" in table:
        by_text = _text_scores(table["decoded"].tolist(), texts, embedder)
        described = {name: _means(scores.T, owners).T for name, scores in by_text.items()}
        metrics |= {"identification": _beaten(described["similarity"]), **described}

    shuffles = _permutations(links.clusters[rows][firsts], np.random.default_rng(seed))
    scores = pd.DataFrame([_tested(name, _means(each, stimuli), shuffles) for name, each in metrics.items()])
    by_trial = table[["run", "trial"]].assign(
        best_candidate=[trials.texts[row] for row in firsts[likelihoods.argmax(axis=1)]],
        rank=ranks[np.arange(len(rows)), stimuli],
    )
    return TrialEvaluation(scores.assign(n_candidates=len(firsts)), by_trial)


def _means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean of the rows with each label."""
    return pd.DataFrame(values.astype(float)).groupby(labels).mean().to_numpy()


def _beaten(values: np.ndarray) -> np.ndarray:
    """The share of the other values in its row that each exceeds, a tie counting half."""
    return (stats.rankdata(values, axis=1) - 1) / (values.shape[1] - 1)


def _text_scores(decoded: list[str], references: list[str], embedder: Embedder) -> dict[str, np.ndarray]:
    """Each (n_decoded, n_references)."""
    rows, distinct = pd.factorize(np.array(decoded, dtype=object))
    own, true = ([spoken_words(text.split()) or [text] for text in each] for each in (distinct, references))
    vectors = embedder.embed([" ".join(words) for words in (*own, *true)])[0]
    return {
        "similarity": (vectors[: len(own)] @ vectors[len(own) :].T)[rows],
        "bleu1": np.array([[unigram_precision(truth, words) for truth in true] for words in own])[rows],
        "wer": word_error_rates(true, own)[rows],
    }


def _permutations(clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N_PERMUTATIONS, n_stimuli) orders that shuffle within each cluster, and swap clusters of one size."""
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    orders = np.empty((N_PERMUTATIONS, len(clusters)), dtype=np.int32)
    for size in sorted(set(map(len, members))):
        alike = np.array([each for each in members if len(each) == size], dtype=np.int32)
        swaps = rng.permuted(np.tile(np.arange(len(alike), dtype=np.int32), (N_PERMUTATIONS, 1)), axis=1)
        orders[:, alike] = rng.permuted(alike[swaps], axis=2)
    return orders


def _tested(metric: str, scores: np.ndarray, shuffles: np.ndarray) -> dict[str, str | float]:
    """From (n_stimuli, n_stimuli) scores of each response (row) for each stimulus, in the order shown.

    Shuffling is exact unless both responses and stimuli drift. So p is the larger of that test's and of one
    against circular shifts, whose tail is taken as Student's.
    """
    sign, rows = -1 if metric in _LOWER_IS_BETTER else 1, np.arange(len(scores))
    value, shuffled = scores.diagonal().mean(), scores[rows, shuffles].mean(axis=1)
    p = (1 + np.sum(sign * (shuffled - value) >= -1e-9)) / (1 + len(shuffled))
    shifted = scores[rows, (rows[1:, None] + rows) % len(rows)].mean(axis=1)
    if shifted.std() > 1e-9:
        t = sign * (value - shifted.mean()) / shifted.std(ddof=1) / np.sqrt(1 + 1 / len(shifted))
        p = max(p, special.stdtr(len(shifted) - 1, -t))
    z = sign * (value - shuffled.mean()) / shuffled.std() if shuffled.std() > 1e-9 else 0.0
    return {
        "metric": metric,
        "value": value,
        "null_mean": shuffled.mean(),
        "z": z,
        "p": p,
        "chance": scores.mean(),
    }
