"""The sections of a report that say what a score means."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from brainlm.encoding.findings import FDR, LEVELS
from brainlm.encoding.preference import any_level
from brainlm.encoding.results import EncodingResult, SubjectResult
from brainlm.report import interpretation_figures as figures
from brainlm.report.brain import BrainMap, Scale, brain_figures, brain_map, mappable
from brainlm.report.encoding_figures import MAX_BARS, MAX_CURVES
from brainlm.report.page import Section, figure_html, render_section, table_html

MAX_ROWS = 200
_MAX_MAPPED = 2
_GAIN = "Gain in r over the controls"
# Each sweep's title, and the labels of its axes.
_SWEEPS = {
    "context": ("Timescale", "Window in tokens", _GAIN),
    "forecast": ("Forecast", "Words ahead", "Gain in r over the full model"),
    "lens": ("Logit lens", "Layer whose prediction is read", _GAIN),
    "heads": ("Attention heads", "Head", _GAIN),
}
# A partition is named for its question, where its features ask one of these.
_QUESTIONS = {
    "Syntax and semantics": {"syntax", "semantics"},
    "Levels of prediction": {
        "class_surprisal",
        "lexical_surprisal",
        "cluster_surprisal",
        "within_cluster_surprisal",
    },
    "Word order": {"activations", "shuffled"},
}
_HEADERS = {
    "r2_alone": "R² alone",
    "r2_unique": "R² unique",
    "q_alone": "q, alone",
    "q_unique": "q, unique",
    "bits_per_word": "Bits per word",
    "r_gain": "Gain",
    "q_gain": "q",
    "se": "SE",
    "p": "p",
    "q": "q",
}


@dataclass(frozen=True)
class Interpretation:
    """The sections on `result.tables`, for the subject or group `whose`, with `regions` in this order."""

    result: EncodingResult
    whose: str
    regions: list[str]
    simulated: bool

    def sections(self) -> list[Section]:
        """One for each analysis that was run."""
        makers = {
            "partition": self._partition,
            "predictability": self._predictability,
            "phrases": self._phrases,
        }
        tables = self.result.tables
        sections = [self._preferred_layer()] if len(self._preferred("layer")) else []
        sections += [make() for name, make in makers.items() if name in tables]
        return sections + [self._sweep(name) for name in _SWEEPS if name in tables]

    def _rows(self, name: str) -> pd.DataFrame:
        table = self.result.tables[name]
        rank = {region: place for place, region in enumerate(self.regions)}
        own = table[table["subject"] == self.whose]
        return own.sort_values("region", key=lambda regions: regions.map(rank), kind="stable")

    def _preferred(self, of: str) -> pd.DataFrame:
        return (
            self._rows("preferred").query("of == @of")
            if "preferred" in self.result.tables
            else pd.DataFrame()
        )

    def _section(self, title: str, topic: str, *parts: str, **context: object) -> Section:
        group = len(self.result.subjects) > 1
        return render_section(
            title,
            "interpretation.html",
            topic=topic,
            parts=parts,
            group=group,
            n_regions=len(self.regions),
            **context,
        )

    def _preferred_layer(self) -> Section:
        return self._section("Preferred layer", "layer", *self._preference("layer", "layer"))

    def _preference(self, of: str, noun: str) -> list[Markup]:
        """The table and the map of the preferred level."""
        table = self._preferred(of)
        if table.empty:
            return []
        caption = (
            f"The best {noun} on held-out data. Low to high spans those that are not significantly worse "
            "(a 95% confidence set). A region without a significant gain has none."
        )
        maps = []
        for subject in self._mapped():
            own = subject.tables["preferred_targets"].query("of == @of")
            maps.append(brain_map(subject, own["best"].to_numpy(float, na_value=np.nan)))
        shown = _table(table[["region", "best", "low", "high"]].astype(object), caption)
        values = np.concatenate([[np.nan], *(each.values for each in maps)])
        if np.isnan(values).all():
            return [shown]
        scale = Scale(f"Best {noun}", np.nanmin(values), np.nanmax(values))
        return [shown, self._brains(maps, scale, f"The best {noun} where there is a significant gain")]

    def _mapped(self) -> list[SubjectResult]:
        return mappable(self.result.subjects)[:_MAX_MAPPED]

    def _brains(self, maps: list[BrainMap], scale: Scale, what: str) -> Markup:
        return brain_figures(maps, scale, what, simulated=self.simulated)

    def _partition(self) -> Section:
        table, features = self._rows("partition"), self.result.settings.features
        families = {name.partition(":")[0] for name in features}
        title = next(
            (title for title, names in _QUESTIONS.items() if families <= names), "Variance partitioning"
        )
        caption = "Bars are pale unless q < .05." + self._only(MAX_BARS // 2)
        figure = figures.partition_bars(table, self.regions[: MAX_BARS // 2])
        parts = [
            figure_html(figure, "R² alone and unique by region", caption, simulated=self.simulated),
            _table(
                table[["region", "feature", "r2_alone", "q_alone", "r2_unique", "q_unique"]],
                "Bold rows have a significant unique part, corrected over regions and features.",
                "q_unique",
            ),
        ]
        maps: dict[str, list[BrainMap]] = {}
        for subject in self._mapped():
            for feature, own in subject.tables["partition_targets"].groupby("feature", sort=False):
                maps.setdefault(feature, []).append(
                    brain_map(subject, own["r2_unique"], own["q_unique"] < FDR)
                )
        if maps:
            scale = Scale.signed("Unique R²", [each for own in maps.values() for each in own])
            parts += [self._brains(own, scale, f"The unique R² of {name}") for name, own in maps.items()]
        counts = (table["q_unique"] < FDR).groupby(table["feature"], sort=False).sum().to_dict()
        return self._section(title, "partition", *parts, counts=counts, families=families)

    def _predictability(self) -> Section:
        table, name = self._rows("predictability"), self.result.settings.predictor
        unit = f"SD of BOLD per {'bit' if 'surprisal' in name or name == 'entropy' else 'unit'}"
        caption = f"The response to {name} at each delay, with 95% intervals. Filled dots have q < .05."
        signs = np.sign(table["effect"][table["q"] < FDR])
        return self._section(
            "Predictability",
            "predictability",
            self._curves("responses", ("Seconds after the word", unit), caption),
            _table(
                table[["region", "effect", "se", "p", "q"]],
                f"The height of a response of the canonical shape, in {unit}. The test is two-sided.",
                "q",
            ),
            name=name,
            n_more=int((signs > 0).sum()),
            n_less=int((signs < 0).sum()),
        )

    def _sweep(self, name: str) -> Section:
        title, across, upward = _SWEEPS[name]
        table = self._rows(name)
        parts = [
            self._curves(name, (across, upward), "Filled dots have q < .05, over all regions and levels.")
        ]
        parts += self._preference(name, {"context": "window", "forecast": "distance"}.get(name, "layer"))
        if name == "lens":
            bits = table.drop_duplicates("layer")[["layer", "bits_per_word"]]
            parts.append(
                _table(bits, "The mean surprisal of the held-out words, as each layer would predict them.")
            )
        if name == "heads":
            subject = self.result.subjects[0]
            weights = subject.tables["attention"]
            caption = (
                f"Block {weights['layer'].iloc[0]} on the first held-out words of subject {subject.subject}."
            )
            parts.append(figure_html(figures.attention_heads(weights), "Each head's attention", caption))
        n_found = int(np.sum(any_level(table["p_gain"].to_numpy().reshape(len(self.regions), -1).T) < FDR))
        return self._section(title, name, *parts, n_found=n_found)

    def _phrases(self) -> Section:
        table = self.result.tables["phrases"].query("rank <= 3")
        caption = "The drive is a z-score among all held-out phrases."
        shown = table[["subject", "region", "direction", "phrase", "drive"]]
        return self._section("Phrases", "phrases", *[_table(shown, caption)] if len(table) else [])

    def _curves(self, name: str, labels: tuple[str, str], caption: str) -> Markup:
        figure = figures.level_curves(self._rows(name), self.regions[:MAX_CURVES], LEVELS[name], labels)
        alt = f"{labels[1]}, by {labels[0].lower()}"
        return figure_html(figure, alt, caption + self._only(MAX_CURVES), simulated=self.simulated)

    def _only(self, n_shown: int) -> str:
        return (
            f" These are the {n_shown} regions with the largest gains." if n_shown < len(self.regions) else ""
        )


def _table(table: pd.DataFrame, caption: str, q: str | None = None) -> Markup:
    if len(table) > MAX_ROWS:
        caption += f" Only the first {MAX_ROWS} of {len(table):,} rows are here; the .tsv file has all."
    shown = table.head(MAX_ROWS)
    return table_html(
        shown,
        caption,
        headers={column: _HEADERS.get(column, column.capitalize()) for column in table},
        formats=dict.fromkeys(("r2_alone", "r2_unique", "effect", "se"), ".4f"),
        bold=list(shown[q] < FDR) if q else None,
    )
