"""Runs the analyses that interpret a fit, and gathers their tables over subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.encoding.contrasts import Contrasts
from brainlm.encoding.findings import FDR, LEVELS, TABLES, Findings, combined, with_test
from brainlm.encoding.group import GROUP, pooled_null
from brainlm.encoding.phrases import phrases
from brainlm.encoding.predictability import predictability
from brainlm.encoding.preference import group_preference, preference
from brainlm.encoding.results import SubjectResult
from brainlm.encoding.settings import EncodingSettings
from brainlm.features.catalogue import FEATURES
from brainlm.features.design import Stimulus, is_layered
from brainlm.features.internals import block_of
from brainlm.features.source import Source

_PICTURED_WORDS = 12


def check_settings(settings: EncodingSettings, source: Source) -> None:
    """Refuses features and analyses that the model cannot give, without running it."""
    asked, names = settings.analyses, [*settings.features, *settings.controls]
    source.store.lm.check_context(source.context)
    at_a_layer = [name for name in asked if name in ("context", "forecast", "heads")]
    if at_a_layer and not source.layers:
        raise InputError(
            f"The {at_a_layer[0]} analysis works at the chosen layer. Add activations to --features."
        )
    if "predictability" in asked:
        if is_layered(settings.predictor):
            raise InputError(f"--predictor takes one number for each word, not {settings.predictor}.")
        names.append(settings.predictor)
    if "forecast" in asked and any(name.startswith("forecast:") for name in names):
        raise InputError(
            "The forecast analysis adds the forecast features itself. Drop them from --features."
        )
    names += [f"context:{size}" for size in settings.contexts if "context" in asked]
    names += ["heads"] * ("heads" in asked or "lens" in asked)
    for name in names:
        if name in FEATURES:
            FEATURES[name].check(source)


def check_run(settings: EncodingSettings, source: Source, run: Run) -> None:
    """Refuses a run that lacks what an analysis needs."""
    if run.trials is not None:
        if timed := [name for name in settings.analyses if name in ("predictability", "phrases")]:
            raise InputError(f"{run.source}: the {timed[0]} analysis needs timed words, not trials. Drop it.")
        if settings.word_classes:
            raise InputError(f"{run.source}: trials have no column for each word. Drop --word-classes.")
    elif run.transcript is not None:
        source.knowing([run.transcript])
        if "predictability" in settings.analyses:
            Stimulus.of(run).own_values(settings.predictor)


def interpret(
    contrasts: Contrasts, settings: EncodingSettings, results: Sequence[SubjectResult]
) -> list[SubjectResult]:
    """The results of `contrasts.subjects`, with the tables of each analysis that applies or is asked for."""
    interpreted = []
    for result, *parts in zip(results, *_analyses(contrasts, settings, results), strict=True):
        found = combined(parts)
        interpreted.append(replace(result, tables=found.tables, nulls={**result.nulls, **found.nulls}))
    return interpreted


def _analyses(
    contrasts: Contrasts, settings: EncodingSettings, results: Sequence[SubjectResult]
) -> Iterator[list[Findings]]:
    problem, search, asked = contrasts.problem, contrasts.search, settings.analyses
    source = problem.designer.source
    each_subject = list(zip(contrasts.subjects, contrasts.owners, search.fits, results, strict=True))
    if search.parts:
        yield [
            preference(
                "layer",
                list(search.parts),
                np.array([parts[:, targets] for parts in search.parts.values()]),
                subject,
                (result.regions["q_gain"].to_numpy(), result.scores["q_gain"].to_numpy()),
                problem.split.rotating,
            )
            for subject, targets, _, result in each_subject
        ]
    if len(settings.features) > 1:
        yield contrasts.partition()
    if "predictability" in asked:
        yield predictability(problem, contrasts.subjects, settings.predictor)
    if "context" in asked:
        yield contrasts.sweep("context", "context", sorted(set(settings.contexts)))
    if "forecast" in asked:
        yield contrasts.sweep("forecast", "forecast", sorted(set(settings.distances)), added=True)
    if "lens" in asked:
        layers, texts = source.store.lm.layers, problem.scored_texts
        findings = contrasts.sweep("lens", "lens", layers)
        bits = {k: np.nanmean(np.concatenate(FEATURES[f"lens:{k}"].compute(source, texts))) for k in layers}
        for table in (each.tables["lens"] for each in findings):
            table.insert(3, "bits_per_word", table["layer"].map(bits))
        yield findings
    if "heads" in asked:
        words = problem.scored_texts[0][:_PICTURED_WORDS]
        weights = source.store.lm.attention(words)
        yield contrasts.sweep("heads", "head", range(1, weights.shape[1] + 1))
        yield [
            Findings({"attention": attention_table(words, weights, block_of(fit.layer or 0), subject.name)})
            for subject, _, fit, _ in each_subject
        ]
    if "phrases" in asked:
        yield [
            phrases(problem, fit, subject, targets, result.regions["q_gain"].to_numpy() < FDR)
            for subject, targets, fit, result in each_subject
        ]


def attention_table(words: Sequence[str], weights: np.ndarray, block: int, subject: str) -> pd.DataFrame:
    """One block of `LanguageModel.attention`. Words count from 1, and 0 is the start of the window."""
    head, row, column = np.nonzero(np.broadcast_to(np.tri(len(words), len(words) + 1, 1), weights.shape[1:]))
    return pd.DataFrame(
        {
            "subject": subject,
            "layer": block,
            "head": head + 1,
            "position": row + 1,
            "word": np.array(words)[row],
            "attended": column,
            "weight": weights[block - 1, head, row, column],
        }
    )


def gather_tables(results: Sequence[SubjectResult], regions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The subjects' tables, stacked, with the group's rows if there are several. `regions` has those too."""
    tables = combined(Findings(result.tables) for result in results).tables
    if len(results) > 1:
        group = {name: _group_table(name, results) for name in LEVELS if name in tables}
        if "stretches" in tables:
            gains = {**group, "layer": regions[regions["subject"] == GROUP]}
            group["preferred"] = pd.concat(
                group_preference(of, own, gains[of])
                for of, own in tables["stretches"].groupby("of", sort=False)
            )
        for name, table in group.items():
            tables[name] = pd.concat([tables[name], table.assign(subject=GROUP)], ignore_index=True)
    return {name: tables[name] for name in TABLES if name in tables}


def _group_table(name: str, results: Sequence[SubjectResult]) -> pd.DataFrame:
    """Means over subjects, tested as in `group_regions`."""
    tables = [result.tables[name] for result in results]
    keys = list(dict.fromkeys(["region", *tables[0].filter(["feature"]), LEVELS[name]]))
    rows = pd.concat(tables).groupby(keys, sort=False)
    means = rows.mean(numeric_only=True)
    places = [means.index.get_indexer(pd.MultiIndex.from_frame(table[keys])) for table in tables]
    group = means.reset_index()
    for key in results[0].nulls:
        table, _, score = key.partition("/")
        if table == name:
            null = pooled_null([result.nulls[key] for result in results], places, rows.size().to_numpy())
            group = with_test(group, score, null)
    return group
