"""Which volumes are held out together, so that no story is on both sides of any split."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.run import CleanRun, Exclusion, Subject
from brainlm.encoding.stories import clock_differences, story_labels

MIN_STORIES = 3
# Longer than the response to a word, and than the memory of cleaned noise.
GAP_SECONDS = 12.0
MIN_BLOCK_VOLUMES = 10
# When folds rotate, each is predicted from the others' test data. Their scores are then correlated in pairs,
# which doubles the variance of their mean.
ROTATION_WIDENING = 2**0.5


@dataclass(frozen=True, eq=False)
class Segment:
    """A whole run or a block of one.

    Attributes
    ----------
    run : its position in the subject's runs.
    rows : its positions among that run's kept volumes.
    story : the words of its story.
    block : which of that story's blocks it is.
    """

    run: int
    rows: np.ndarray
    story: tuple[str, ...]
    block: int = 0

    @property
    def stimulus(self) -> tuple[tuple[str, ...], int]:
        return self.story, self.block


@dataclass(frozen=True, eq=False)
class Split:
    """A subject's data in the order in which they are fitted.

    Attributes
    ----------
    training : ordered so that segments with the same stimulus, which form a fold, are neighbours.
    test : empty if each fold is held out in turn.
    repeats : for each story that was repeated with the same timing, segments that match row by row.
    description : a phrase for the methods paragraph.
    """

    training: tuple[Segment, ...]
    test: tuple[Segment, ...]
    repeats: tuple[tuple[Segment, ...], ...]
    description: str
    exclusions: tuple[Exclusion, ...] = ()

    @property
    def rotating(self) -> bool:
        return not self.test

    @property
    def scored(self) -> tuple[Segment, ...]:
        return self.test or self.training

    @property
    def fold_sizes(self) -> list[int]:
        folds = groupby(self.training, key=lambda segment: segment.stimulus)
        return [sum(len(segment.rows) for segment in fold) for _, fold in folds]


def split_runs(subject: Subject) -> Split:
    """Holds out the `test` runs or, without any, each story in turn. Few stories are cut into blocks."""
    transcripts = {
        k: run.run.transcript for k, run in enumerate(subject.runs) if run.run.transcript is not None
    }
    exclusions = [
        Exclusion(
            subject.name, f"run {run.run.name}", "It has no transcript, so it was not fitted or scored."
        )
        for run in subject.runs
        if run.run.transcript is None and run.run.split != "test"
    ]
    if not transcripts:
        raise InputError(f"Subject {subject.name} has no run with a transcript. Fill the transcript column.")
    labels = dict(zip(transcripts, story_labels([each.words for each in transcripts.values()]), strict=True))
    training, test = [], []
    repeats, tested_repeats = list[tuple[Segment, ...]](), list[tuple[Segment, ...]]()
    clocks: dict[int, np.ndarray] = {}
    for label in dict.fromkeys(labels.values()):
        tellings = [k for k in transcripts if labels[k] == label]
        reference = max((transcripts[k] for k in tellings), key=len)
        whole, in_step = {}, set()
        for k in tellings:
            differences = clock_differences(transcripts[k], reference)
            clocks[k] = subject.runs[k].times + np.median(differences)
            whole[k] = Segment(k, np.arange(len(clocks[k])), tuple(reference.words))
            if np.median(np.abs(differences - np.median(differences))) < 0.5:
                in_step.add(k)
        held_out = [k for k in tellings if subject.runs[k].run.split == "test"]
        matched = _matched([whole[k] for k in held_out or tellings if k in in_step], clocks, subject.runs)
        (tested_repeats if held_out else repeats).extend([matched] if matched else [])
        if held_out:
            test += [whole[k] for k in held_out]
            why = (
                f"It repeats the story of test run {subject.runs[held_out[0]].run.name}, so it was left out."
            )
            exclusions += [
                Exclusion(subject.name, f"run {subject.runs[k].run.name}", why)
                for k in tellings
                if k not in held_out
            ]
        else:
            training.append(list(whole.values()))
    if not training:
        raise InputError(
            f"Subject {subject.name} has nothing to train on: every run is a test run or repeats the story "
            "of one. Mark a run with another story as train, or leave the split column empty."
        )

    n_stories = len(training)
    unit = "story"
    if n_stories < MIN_STORIES:
        unit = f"contiguous block (with {GAP_SECONDS:g} s gaps between blocks)"
        training = [block for story in training for block in _blocks(story, clocks, n_stories, subject)]
    description = (
        f"{len(test)} test run{'s were' if len(test) > 1 else ' was'} held out, and all choices were made "
        f"by leaving out each training {unit} in turn"
        if test
        else f"each {unit} was held out in turn ({len(training)} folds), and all choices were made by nested "
        "validation on the others"
    )
    segments = tuple(segment for fold in training for segment in fold)
    return Split(segments, tuple(test), tuple(tested_repeats or repeats), description, tuple(exclusions))


def _blocks(
    tellings: list[Segment], clocks: dict[int, np.ndarray], n_stories: int, subject: Subject
) -> list[list[Segment]]:
    """Cuts all tellings of a story at the same moments of the story."""
    moments = np.unique(np.concatenate([clocks[segment.run] for segment in tellings]))
    seconds = moments[-1] - moments[0]
    n_blocks = 3 if n_stories > 1 else int(np.clip(seconds // 60, 3, 5))
    cuts = np.quantile(moments, np.arange(1, n_blocks) / n_blocks)
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    blocks: list[list[Segment]] = [[] for _ in range(n_blocks)]
    for block, segments in enumerate(blocks):
        for whole in tellings:
            clock = clocks[whole.run]
            inside = (clock >= edges[block] + GAP_SECONDS / 2) & (clock < edges[block + 1] - GAP_SECONDS / 2)
            if inside.sum() >= MIN_BLOCK_VOLUMES:
                segments.append(Segment(whole.run, np.flatnonzero(inside), whole.story, block))
    if not all(blocks):
        run = subject.runs[tellings[0].run].run
        raise InputError(
            f"{run.source}: subject {subject.name} has fewer than {MIN_STORIES} training stories, and run "
            f"{run.name} ({seconds:.0f} s) is too short to cut into {n_blocks} blocks of {MIN_BLOCK_VOLUMES} "
            "volumes. Add runs."
        )
    return blocks


def _matched(
    tellings: list[Segment], clocks: dict[int, np.ndarray], runs: Sequence[CleanRun]
) -> tuple[Segment, ...]:
    """The volumes that repeats sampled at the same moments, to half a volume; () if there are too few."""
    if len(tellings) < 2:
        return ()
    first = tellings[0].run
    tr = runs[first].run.tr
    tellings = [segment for segment in tellings if np.isclose(runs[segment.run].run.tr, tr)]
    ticks = [np.floor((clocks[segment.run] - clocks[first][0]) / tr + 0.501) for segment in tellings]
    values, counts = np.unique(np.concatenate(ticks), return_counts=True)
    common = values[counts == len(tellings)]
    if len(tellings) < 2 or len(common) < MIN_BLOCK_VOLUMES:
        return ()
    return tuple(
        Segment(segment.run, np.flatnonzero(np.isin(tick, common)), segment.story)
        for segment, tick in zip(tellings, ticks, strict=True)
    )
