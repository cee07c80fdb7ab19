"""The held-out evaluation of subjects who share a design."""

from dataclasses import replace

import numpy as np
import pandas as pd

from brainlm.data.run import ReadableMatrix, Subject
from brainlm.encoding.contrasts import Contrasts
from brainlm.encoding.findings import target_columns
from brainlm.encoding.layers import batches_within, segment_scores
from brainlm.encoding.problem import Problem
from brainlm.encoding.results import SubjectResult, TimeCourse
from brainlm.encoding.scoring import compare, noise_ceiling
from brainlm.encoding.stretches import cut_scores


def evaluate(contrasts: Contrasts) -> list[SubjectResult]:
    """Scores the targets of each of `contrasts.subjects` against the controls alone."""
    problem, search, baseline = contrasts.problem, contrasts.search, contrasts.controls_alone
    baseline_scores = segment_scores(problem, baseline).mean(axis=0)
    results = []
    for subject, targets, fit in zip(contrasts.subjects, contrasts.owners, search.fits, strict=True):
        regions = subject.regions
        comparison = compare(problem, search.predictions, baseline, targets, regions)
        ceiling = noise_ceiling(problem, targets)
        # A target without repeatable signal has a ceiling of about 0; leaving it out would inflate the mean.
        region_ceiling = regions.mean(np.nan_to_num(ceiling))
        scores = target_columns(subject).assign(layer=pd.array([fit.layer] * len(ceiling), dtype="Int64"))
        by_region = {"subject": subject.name, "region": regions.names, "n_targets": regions.sizes}
        layer_rows = [
            (subject.name, region, layer, r, r - r_baseline)
            for layer, by_segment in search.scores.items()
            if layer is not None
            for region, r, r_baseline in zip(
                regions.names,
                regions.mean(by_segment[:, targets].mean(axis=0)),
                regions.mean(baseline_scores[targets]),
                strict=True,
            )
        ]
        results.append(
            SubjectResult(
                subject=subject.name,
                scores=scores.join(comparison.targets).assign(ceiling=ceiling),
                regions=pd.DataFrame(by_region)
                .join(comparison.regions)
                .assign(ceiling=np.where(region_ceiling > 0, region_ceiling, np.nan)),
                layers=pd.DataFrame(layer_rows, columns=["subject", "region", "layer", "r", "r_gain"]),
                layer=fit.layer,
                space=subject.space,
                membership=regions,
                tr=problem.designer.tr,
                delays=problem.designer.delays,
                n_runs=len(subject.runs)
                if subject.has_trials
                else len({segment.run for segment in (*problem.split.training, *problem.split.test)}),
                n_volumes=sum(
                    len(segment.rows) for segment in (*problem.split.training, *problem.split.test)
                ),
                validation=problem.split.description,
                stretches=cut_scores(problem, search.predictions, targets, regions),
                time_course=_time_course(problem, search.predictions, subject, targets),
                nulls=comparison.nulls,
                exclusions=(
                    *subject.exclusions,
                    *(replace(each, subject=subject.name) for each in problem.split.exclusions),
                ),
                parcels=subject.parcels,
                pooling=fit.pooling,
                estimated=any(run.run.estimated for run in subject.runs),
            )
        )
    return results


def _time_course(
    problem: Problem, predictions: ReadableMatrix, subject: Subject, targets: slice
) -> TimeCourse:
    first = problem.split.scored[0].run
    parts = [
        (segment.rows, np.arange(rows.start, rows.stop))
        for segment, rows in zip(problem.split.scored, problem.scored_rows, strict=True)
        if segment.run == first
    ]
    in_run, in_predictions = (np.concatenate(each) for each in zip(*parts, strict=True))
    recorded, predicted = np.zeros((2, len(in_run), len(subject.regions.names)))
    for batch, own in batches_within(targets):
        recorded += subject.regions.mean(problem.runs[first].bold[:, batch][in_run], own)
        predicted += subject.regions.mean(predictions[: in_predictions.max() + 1, batch][in_predictions], own)
    return TimeCourse(subject.runs[first].run.name, problem.runs[first].times[in_run], recorded, predicted)
