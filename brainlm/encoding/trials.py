"""Which trials are held out together, so that no text, picture or group is on both sides of any split."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from brainlm.data.errors import InputError
from brainlm.data.run import CleanRun, Exclusion, Subject
from brainlm.data.trials import Trials
from brainlm.encoding.neighbours import too_near
from brainlm.encoding.splits import Segment, Split

N_FOLDS, MIN_FOLDS = 5, 3
MIN_FOLD_TRIALS = 5
MIN_REPEATED = 10
# Each showing of a stimulus is compared with this many later ones, for the noise ceiling.
_REPEAT_REACH = 4
# The share of the training trials that the gaps around test trials may cost.
_MOST_IN_GAPS = 2 / 3


def text_key(text: str) -> str:
    """A text without its case, punctuation and spacing."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LMN") or folded


@dataclass(frozen=True, eq=False)
class Links:
    """What trials share. Both are (n_trials,) numbers, counted in order of first appearance.

    Attributes
    ----------
    stimuli : equal for trials with one text or one picture.
    clusters : equal for trials with one stimulus or one group.
    """

    stimuli: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(cls, trials: Trials) -> "Links":
        stimuli = _linked([text_key(text) for text in trials.texts], trials.images)
        return cls(stimuli, _linked(stimuli.tolist(), [group.casefold() for group in trials.groups]))


def kept_trials(runs: Sequence[CleanRun]) -> Trials:
    """The runs' kept trials, one run after another, each with its split and its run's regressors."""
    parts = []
    for clean in runs:
        run, own = clean.run, clean.run.trials
        assert own is not None
        whole = Trials(own.texts, own.groups, own.images, run.trial_splits, {**own.columns, **run.regressors})
        parts.append(whole.take(clean.volumes))
    return Trials.joined(parts)


def split_trials(subject: Subject) -> Split:
    """Holds out the `test` trials or, without any, each fold in turn. Rows are those of `kept_trials`."""
    trials = kept_trials(subject.runs)
    links = Links.of(trials)
    known, tested = np.array(trials.texts) != "", np.array(trials.splits) == "test"
    leaking = known & ~tested & np.isin(links.clusters, links.clusters[tested])
    training, test = np.flatnonzero(known & ~tested & ~leaking), np.flatnonzero(known & tested)
    run_of_trial = np.repeat(np.arange(len(subject.runs)), [len(run.volumes) for run in subject.runs])
    near = too_near(trials.texts, run_of_trial, training, test)
    if len(near) > _MOST_IN_GAPS * len(training):
        raise InputError(
            f"Subject {subject.name}: test trials lie among training trials with similar texts, as within a "
            "passage, so slow noise would pass for a response. Mark whole passages or runs as test, or leave "
            "`split` empty."
        )
    training = np.setdiff1d(training, near)
    exclusions = [
        Exclusion(subject.name, f"{count} trial{'s' * (count > 1)}", why)
        for count, why in (
            (int(np.sum(~known & ~tested)), "They have no text, so they were not fitted or scored."),
            (int(leaking.sum()), "They share a text, picture or group with a test trial, and were left out."),
            (len(near), "They are near test trials, where neighbours' texts are alike, and were left out."),
        )
        if count
    ]
    clusters = links.clusters[training]
    folds = _folds(_linked(clusters.tolist(), run_of_trial[training].tolist()), even=True) or _folds(clusters)
    if not folds:
        raise InputError(
            f"Subject {subject.name} has {len(training)} training trials in {len(set(clusters))} sets that "
            f"share no text, picture or group, too few for {MIN_FOLDS} folds of {MIN_FOLD_TRIALS} trials. "
            + (f"{leaking.sum()} more share one with a test trial. " if leaking.any() else "")
            + "Add trials, or check the columns `group` (a passage, not a condition), `image` and `split`."
        )
    if 0 < len(test) < MIN_FOLDS:
        raise InputError(f"Subject {subject.name} has {len(test)} test trials. Mark at least {MIN_FOLDS}.")
    whole = "that kept the trials of each text, picture and group together"
    description = (
        f"{len(test)} test trials were held out, and all choices were made by leaving out each of "
        f"{len(folds)} training folds {whole}"
        if len(test)
        else f"each of {len(folds)} folds {whole} was held out in turn, and all choices were made by nested "
        "validation on the others"
    )
    repeats = _repeats(trials, test) or _repeats(trials, np.flatnonzero(known))
    return Split(
        tuple(Segment(0, training[rows], (), fold) for fold, rows in enumerate(folds)),
        (Segment(0, test, (), len(folds)),) if len(test) else (),
        (repeats,) if repeats else (),
        description,
        tuple(exclusions),
    )


def _linked(*labellings: Sequence[object]) -> np.ndarray:
    """(n_trials,) numbers of the sets that are joined by an equal label of any kind. "" joins nothing."""
    n_trials, starts, ends = len(labellings[0]), list[int](), list[int]()
    for labels in labellings:
        firsts: dict[object, int] = {}
        starts += range(n_trials)
        ends += [row if label == "" else firsts.setdefault(label, row) for row, label in enumerate(labels)]
    graph = sparse.coo_array(
        (np.ones(len(starts)), np.array([starts, ends], dtype=int)), (n_trials, n_trials)
    )
    return connected_components(graph, directed=False)[1]


def _folds(units: np.ndarray, even: bool = False) -> list[np.ndarray]:
    """Positions of the trials of each fold, or [] if there are too few. A fold is a stretch of whole units
    in the order shown, so that slow drift cannot pass from its training trials to its held-out ones."""
    _, numbers, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if even and (sizes > len(units) / 2).any():
        return []
    for n_folds in range(min(N_FOLDS, len(sizes)), MIN_FOLDS - 1, -1):
        fold_of_unit, first = np.empty(len(sizes), dtype=int), 0
        for left in range(n_folds, 0, -1):
            filled = np.cumsum(sizes[first : len(sizes) - left + 1])
            fold_of_unit[first:] = n_folds - left
            first += 1 + int(np.argmin(np.abs(filled - sizes[first:].sum() / left)))
        folds = [np.flatnonzero(fold_of_unit[numbers] == fold) for fold in range(n_folds)]
        if min(map(len, folds)) >= MIN_FOLD_TRIALS:
            return folds
    return []


def _repeats(trials: Trials, rows: Iterable[int]) -> tuple[Segment, ...]:
    """Two segments that pair the showings of one text with one picture; () if few were repeated.

    Two captions of a picture are not paired, as they may be two copies of one response.
    """
    showings = defaultdict(list)
    for row in rows:
        showings[text_key(trials.texts[row]), trials.images[row]].append(row)
    repeated = [each for each in showings.values() if len(each) > 1]
    if len(repeated) < MIN_REPEATED:
        return ()
    lags = range(1, _REPEAT_REACH + 1)
    pairs = chain(*(zip(each, each[lag:], strict=False) for each in repeated for lag in lags))
    return tuple(Segment(0, side, ()) for side in np.array(list(pairs)).T)
