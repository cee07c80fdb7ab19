"""Other sets of features on the same split: variance partitioning, and sweeps of one feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from brainlm.data.run import ReadableMatrix, Subject
from brainlm.encoding.findings import (
    LEVELS,
    Findings,
    combined,
    side_by_side,
    target_columns,
    with_p,
    with_test,
)
from brainlm.encoding.layers import LayerSearch, fit_chosen
from brainlm.encoding.parts import score_parts
from brainlm.encoding.preference import any_level, preference
from brainlm.encoding.problem import Problem
from brainlm.encoding.scoring import Comparison, compare


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A finished search over `features`, whose choice of layers every further fit keeps.

    Methods return a result for each of `subjects`, whose targets are the columns `owners`.
    """

    problem: Problem
    search: LayerSearch
    features: tuple[str, ...]
    subjects: Sequence[Subject]
    owners: Sequence[slice]

    @cached_property
    def controls_alone(self) -> ReadableMatrix:
        return self.problem.fit(()).predictions

    def predict(self, features: Sequence[str]) -> ReadableMatrix:
        """(n_volumes, n_targets) held-out predictions. Each fold has the layer that was chosen without it."""
        return fit_chosen(self.problem, features, self.search.chosen, self.owners)[1]

    def compare(self, predictions: ReadableMatrix, baseline: ReadableMatrix) -> list[Comparison]:
        return [
            compare(self.problem, predictions, baseline, targets, subject.regions)
            for subject, targets in zip(self.subjects, self.owners, strict=True)
        ]

    def partition(self) -> list[Findings]:
        """What each feature adds to the controls (alone), and to the controls and all others (unique)."""
        features, alone, unique = self.features, {}, {}
        for name in self.problem.progress(features, "Partitioning"):
            own = self.predict([name])
            alone[name] = self.compare(own, self.controls_alone)
            others = [other for other in features if other != name]
            if len(others) == 1:
                unique[others[0]] = self.compare(self.search.predictions, own)
            else:
                unique[name] = self.compare(self.search.predictions, self.predict(others))
        findings = []
        for index, subject in enumerate(self.subjects):
            regions, targets = _rows(subject, "feature", features)
            nulls = {}
            for kind, by_feature in (("alone", alone), ("unique", unique)):
                comparisons = [by_feature[name][index] for name in features]
                by_region, by_target = _stacked(comparisons)
                for table, scores in ((regions, by_region), (targets, by_target)):
                    table[f"r2_{kind}"], table[f"r_{kind}"] = scores["r2_gain"], scores["r_gain"]
                targets = with_p(targets, f"_{kind}", by_target["p_gain"].to_numpy())
                null = nulls[f"partition/r_{kind}"] = side_by_side([c.nulls["r_gain"] for c in comparisons])
                regions = with_test(regions, f"r_{kind}", null)
            findings.append(Findings({"partition": regions, "partition_targets": targets}, nulls))
        return findings

    def sweep(self, name: str, feature: str, levels: Sequence[int], added: bool = False) -> list[Findings]:
        """The gain of ``feature:level`` at each level, over the controls or, if `added`, the full model."""
        problem = self.problem
        kept, baseline = (self.features, self.search.predictions) if added else ((), self.controls_alone)
        by_level, parts = [], []
        for level in problem.progress(levels, name.capitalize()):
            predictions = self.predict([*kept, f"{feature}:{level}"])
            by_level.append(self.compare(predictions, baseline))
            parts.append(score_parts(problem, predictions))
        findings = []
        for subject, owned, *comparisons in zip(self.subjects, self.owners, *by_level, strict=True):
            by_region, by_target = _stacked(comparisons)
            null = side_by_side([each.nulls["r_gain"] for each in comparisons])
            table = _rows(subject, LEVELS[name], levels)[0].join(by_region[["r", "r_gain", "r2_gain"]])
            table = with_test(table, "r_gain", null)
            found = [Findings({name: table}, {f"{name}/r_gain": null})]
            # Heads come in no order, so a range of them means nothing.
            if name != "heads" and len(levels) > 1:
                q_regions, q_targets = (
                    any_level(each["p_gain"].to_numpy().reshape(len(levels), -1))
                    for each in (table, by_target)
                )
                own = np.array([each[:, owned] for each in parts])
                found.append(
                    preference(name, levels, own, subject, (q_regions, q_targets), problem.split.rotating)
                )
            findings.append(combined(found))
        return findings


def _rows(subject: Subject, column: str, levels: Sequence[object]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each level and region, and one for each level and target."""
    regions = pd.DataFrame({"subject": subject.name, "region": subject.regions.names})
    by_region, by_target = (
        pd.concat([table.assign(**{column: level}) for level in levels], ignore_index=True)
        for table in (regions, target_columns(subject))
    )
    return by_region, by_target


def _stacked(comparisons: Sequence[Comparison]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The regions' and the targets' scores."""
    regions = pd.concat([each.regions for each in comparisons], ignore_index=True)
    targets = pd.concat([each.targets for each in comparisons], ignore_index=True)
    return regions, targets
