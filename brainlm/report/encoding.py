"""The sections of a report on encoding models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from markupsafe import Markup

from brainlm.encoding.findings import FDR
from brainlm.encoding.group import GROUP
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.report import encoding_figures as figures
from brainlm.report.brain import BrainMap, Scale, brain_figures, brain_map, mappable, mean_map
from brainlm.report.exclusions import exclusions_section
from brainlm.report.interpretation import Interpretation
from brainlm.report.methods import describe_features, methods_section
from brainlm.report.page import Section, count, figure_html, render_section, table_html
from brainlm.report.viewer import brain_viewer

MAX_TABLE_ROWS = 1000
_HEADERS = {
    "subject": "Subject",
    "region": "Region",
    "layer": "Layer",
    "n_subjects": "Subjects",
    "n_targets": "Targets",
    "n_significant": "With a gain",
    "r": "r",
    "r_baseline": "r, controls",
    "r_gain": "Gain",
    "r_gain_sem": "SEM",
    "p_gain": "p",
    "q_gain": "q",
    "ceiling": "Ceiling",
}


def encoding_sections(
    result: EncodingResult, *, simulated: bool = False, preprocessing: str = ""
) -> list[Section]:
    """The report's sections, less those that the result has nothing for.

    `preprocessing` is a phrase or sentence on how the recordings were cleaned, for the methods paragraph.
    """
    several = len(result.subjects) > 1
    whose = GROUP if several else result.subjects[0].subject
    regions = result.regions[result.regions["subject"] == whose]
    regions = regions.sort_values("r_gain", ascending=False, kind="stable")
    layers = result.layers[result.layers["subject"] == whose]
    sections = [
        _summary(result, regions, simulated),
        _maps(result.subjects, simulated),
        _regions(result, regions, simulated),
        _layers(result, layers, list(regions["region"]), simulated),
        *Interpretation(result, whose, list(regions["region"]), simulated).sections(),
        None if result.subjects[0].pooling else _time_courses(result.subjects[0], simulated),
        exclusions_section(result.exclusions),
        methods_section(result, preprocessing, simulated),
    ]
    return [section for section in sections if section]


def _significant(table: pd.DataFrame) -> np.ndarray:
    return (table["q_gain"] < FDR).to_numpy()


def _target_noun(subject: SubjectResult) -> tuple[str, str]:
    return subject.space.nouns if subject.parcels is None else ("region mean", "region means")


def _table(table: pd.DataFrame, caption: str) -> Markup:
    """The columns of `_HEADERS` that hold anything, with significant rows in bold."""
    if len(table) > MAX_TABLE_ROWS:
        caption += f" Only the first {MAX_TABLE_ROWS:,} of {len(table):,} rows are here; regions.tsv has all."
    shown = table.head(MAX_TABLE_ROWS).filter(list(_HEADERS)).dropna(axis=1, how="all")
    bold = list(_significant(shown)) if "q_gain" in shown else None
    return table_html(shown, caption, headers=_HEADERS, formats={"n_subjects": ".0f"}, bold=bold)


def _summary(result: EncodingResult, regions: pd.DataFrame, simulated: bool) -> Section:
    subjects = pd.DataFrame(
        {
            "subject": subject.subject,
            "layer": subject.layer,
            "n_targets": len(subject.scores),
            "n_significant": int(_significant(subject.scores).sum()),
            **subject.scores[["r", "r_baseline", "r_gain"]].mean(),
        }
        for subject in result.subjects
    )
    noun = _target_noun(result.subjects[0])
    significant = regions[_significant(regions)]
    histogram = ""
    if subjects["n_targets"].mean() >= 30:
        caption = (
            f"Held-out scores of all {count(len(result.scores), *noun)}"
            f"{', pooled over subjects' if len(subjects) > 1 else ''}. "
            "Gains below zero come from chance and from the cost of fitting features that do not help."
        )
        figure = figures.score_histograms(result.scores, _significant(result.scores), noun[1])
        histogram = figure_html(figure, "Histograms of r and of its gain", caption, simulated=simulated)
    return render_section(
        "Summary",
        "encoding_summary.html",
        trials=bool(result.subjects[0].pooling),
        features=describe_features(result),
        n_subjects=len(subjects),
        n_regions=len(regions),
        n_significant=len(significant),
        best=(significant if len(significant) else regions).iloc[0],
        noun=noun,
        n_targets=len(result.scores),
        n_significant_targets=int(subjects["n_significant"].sum()),
        table=_table(
            subjects,
            f"Each subject's means over all {noun[1]}, and how many of those have a significant gain "
            "(q < .05 within the subject).",
        ),
        histogram=histogram,
    )


def _maps(subjects: Sequence[SubjectResult], simulated: bool) -> Section | None:
    subjects = mappable(subjects)
    if not subjects:
        return None

    def maps_of(column: str, q: str) -> list[BrainMap]:
        maps = [brain_map(each, each.scores[column], each.scores[q] < FDR) for each in subjects]
        mean = mean_map(maps)
        return [mean, *maps] if mean else maps

    gains, scores = maps_of("r_gain", "q_gain"), maps_of("r", "q")
    gain_scale = Scale.signed("Gain in r over the controls", gains)
    measures = {gain_scale: gains, Scale.signed("Held-out r", scores): scores}
    return render_section(
        "Brain maps",
        "encoding_maps.html",
        noun=_target_noun(subjects[0]),
        painted=subjects[0].parcels is not None,
        has_mean=len(gains) > len(subjects),
        figures=brain_figures(gains, gain_scale, "The gain over the controls", simulated=simulated),
        viewer=brain_viewer(measures, simulated=simulated),
    )


def _regions(result: EncodingResult, regions: pd.DataFrame, simulated: bool) -> Section:
    own = result.regions[result.regions["subject"] != GROUP] if len(result.subjects) > 1 else None
    shown = regions.head(figures.MAX_BARS)
    caption = "Left: held-out r with and without the features. Right: the gain, blue where q < .05"
    caption += "." if own is None else ", with a dot for each subject."
    if len(shown) < len(regions):
        caption += f" These are the {len(shown)} largest gains of {len(regions):,}."
    figure = figures.region_scores(shown, _significant(shown), own)
    about = "Bold rows have q < .05, corrected over regions; p and q test the gain."
    if regions["ceiling"].notna().any():
        about += " The ceiling is the r of a perfect model, as estimated from repeats, so r can pass it."
    return render_section(
        "Regions",
        "encoding_regions.html",
        figure=figure_html(figure, "Scores and gains by region", caption, simulated=simulated),
        table=_table(
            regions.drop(columns="subject"), about if own is None else f"Means over subjects. {about}"
        ),
        by_subject="" if own is None else _table(own, "Each subject's regions."),
    )


def _layers(
    result: EncodingResult, layers: pd.DataFrame, order: list[str], simulated: bool
) -> Section | None:
    if layers["layer"].nunique() < 2:
        return None
    curves = layers.pivot(index="region", columns="layer", values="r_gain").loc[order]
    shown = curves.head(figures.MAX_CURVES)
    caption = "Each layer's held-out gain over the controls. A dot marks each curve's peak."
    if len(shown) < len(curves):
        caption += f" These are the {len(shown)} regions with the largest gains."
    html = [
        figure_html(figures.layer_curves(shown), "Gain by layer and region", caption, simulated=simulated)
    ]
    if len(shown) < len(curves):
        caption = (
            f"All {len(curves):,} regions, largest gain first. Each row is relative to its own best layer."
        )
        html.append(figure_html(figures.layer_image(curves), "r by layer", caption, simulated=simulated))
    chosen = pd.Series([subject.layer for subject in result.subjects]).value_counts().sort_index()
    return render_section(
        "Layers",
        "encoding_layers.html",
        figures=html,
        chosen=chosen.to_dict(),
        n_subjects=len(result.subjects),
    )


def _time_courses(subject: SubjectResult, simulated: bool) -> Section:
    order = np.argsort(-subject.regions["r_gain"].to_numpy(), kind="stable")
    ranks = {len(order) // 2: "median gain", len(order) - 1: "smallest gain", 0: "largest gain"}
    names = subject.membership.names
    titles = {
        int(order[rank]): f"{names[order[rank]]} ({ranks[rank]})" if len(order) > 1 else names[0]
        for rank in sorted(ranks)
    }
    caption = (
        f"Subject {subject.subject}, run {subject.time_course.run}: the first held-out run, whatever its "
        "score. The prediction is that of features and controls together, and each trace is standardised."
    )
    if subject.membership.sizes.max() > 1:
        caption += (
            " Traces are means over a region, which can match better or worse than its single "
            f"{_target_noun(subject)[1]}, whose scores are in the tables."
        )
    figure = figures.time_courses(subject.time_course, subject.tr, titles)
    html = figure_html(figure, "Predicted and recorded BOLD over time", caption, simulated=simulated)
    return Section("Predicted and recorded", html)
