"""Many subjects: sharing work between equal designs, and gathering the results."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Exclusion, Subject
from brainlm.encoding.group import GROUP, group_means, group_regions
from brainlm.encoding.interpretation import gather_tables
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.encoding.settings import EncodingSettings

# Subjects are fitted together up to this many targets, so that memory does not grow with their number.
MAX_SHARED_TARGETS = 4096


def design_key(subject: Subject) -> str:
    """Equal for subjects whose designs and splits are equal, whatever their BOLD."""
    if subject.has_trials:  # Each chooses a pooling, and so a design, of their own.
        return f"trials {id(subject)}"
    key = hashlib.sha256()
    for clean in subject.runs:
        run = clean.run
        arrays = {"times": run.times, "volumes": clean.volumes, "nuisance": clean.nuisance}
        own = dict(run.regressors)
        if run.transcript is not None:
            arrays |= {"words": np.array(run.transcript.words), "onsets": run.transcript.onsets}
            arrays["offsets"] = run.transcript.offsets
            own |= {f"word {name}": values for name, values in run.transcript.columns.items()}
        key.update(repr((run.name, run.split, run.described, list(own))).encode())
        for values in map(np.asarray, (*arrays.values(), *own.values())):
            key.update(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
    return key.hexdigest()


def equal_designs(subjects: Iterable[Subject]) -> Iterator[list[Subject]]:
    """Groups consecutive subjects that can be fitted together."""
    group: list[Subject] = []
    for subject in subjects:
        n_targets = sum(each.space.n_targets for each in (*group, subject))
        if group and (n_targets > MAX_SHARED_TARGETS or design_key(subject) != design_key(group[0])):
            yield group
            group = []
        group.append(subject)
        if subject.space.n_targets > MAX_SHARED_TARGETS / 2:
            yield group
            group = []
    if group:
        yield group


def require_subject_names(names: Iterable[str]) -> None:
    if GROUP in names:
        raise InputError(
            f"The subject label {GROUP!r} is kept for results across subjects. Rename that subject."
        )


def gather(
    results: Sequence[SubjectResult],
    model: str,
    settings: EncodingSettings,
    left_out: Sequence[Exclusion] = (),
) -> EncodingResult:
    """Stacks the subjects' tables and, for several subjects, adds the group's rows."""
    require_subject_names([result.subject for result in results])
    regions, layers = [result.regions for result in results], [result.layers for result in results]
    if len(results) > 1:
        regions.append(group_regions(regions, [result.nulls for result in results]))
        if len(layers[0]):
            layers.append(group_means(layers, ["region", "layer"]))
    return EncodingResult(
        subjects=tuple(results),
        scores=pd.concat([result.scores for result in results], ignore_index=True),
        regions=pd.concat(regions, ignore_index=True),
        layers=pd.concat(layers, ignore_index=True),
        model=model,
        settings=settings,
        exclusions=(*left_out, *(each for result in results for each in result.exclusions)),
        tables=gather_tables(results, regions[-1]),
    )
