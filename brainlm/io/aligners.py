"""The timed entries of TextGrids, aligners' JSON and tables, just as the file gives them."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from brainlm.data.errors import InputError, unknown_choice
from brainlm.io.files import read_json, read_text, reading
from brainlm.io.tables import find_column, numbers, other_columns, read_table

WORD_NAMES = ("word", "words", "token", "text")
ONSET_NAMES = ("onset", "word onset", "onsets", "onset time", "start", "start time", "begin", "tmin", "xmin")
OFFSET_NAMES = ("offset", "word offset", "offsets", "offset time", "end", "end time", "stop", "tmax", "xmax")
DURATION_NAMES = ("duration", "word duration", "durations", "dur")
SECTION_NAMES = ("section", "run", "story", "chapter", "part", "block")

_ACCENTS = {'"': "\u0308", "'": "\u0301", "`": "\u0300", "^": "\u0302", "~": "\u0303", ",": "\u0327"}


@dataclass(frozen=True, eq=False)
class Entries:
    """Words and markers. Every array is (n_entries,), and a missing time is NaN.

    Attributes
    ----------
    places : where each entry is in the file, for messages.
    sections : the section of each entry, where a table has such a column.
    """

    labels: np.ndarray
    onsets: np.ndarray
    offsets: np.ndarray
    places: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    sections: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Entries":
        return Entries(
            self.labels[rows],
            self.onsets[rows],
            self.offsets[rows],
            self.places[rows],
            {name: values[rows] for name, values in self.columns.items()},
            None if self.sections is None else self.sections[rows],
        )


def read_entries(path: Path, words: str | None = None) -> Entries:
    """The entries of any transcript file. `words` names the tier or column that holds them."""
    if path.suffix.lower() == ".textgrid":
        return _textgrid(path, words)
    return _json(path) if path.suffix.lower() == ".json" else _table(path, words)


def _entries(rows: list[tuple], what: str) -> Entries:
    """From (onset, offset, label) rows."""
    return Entries(
        np.array([str(row[2] or "").strip() for row in rows], dtype=object),
        np.array([row[0] for row in rows], dtype=float),
        np.array([row[1] for row in rows], dtype=float),
        np.array([f"{what} {number + 1}" for number in range(len(rows))]),
    )


def _table(path: Path, words: str | None) -> Entries:
    word_names = (words,) if words else (*WORD_NAMES, "description", "sentence", "caption")
    table = read_table(path, (*word_names, *ONSET_NAMES, *OFFSET_NAMES, *DURATION_NAMES))

    def column(names: tuple[str, ...], required: bool = False) -> str:
        return find_column(table, names[0], names[1:], required) or ""

    if not column(word_names) and column(("trial_type",)):
        raise InputError(
            f"{path} lists events, but has no column {word_names[0]!r} (it has {', '.join(table.columns)}). "
            "Give a file with one timed word per row, or name the column under `words` in the runs table."
        )
    word, onset = column(word_names, True), column(ONSET_NAMES, True)
    offset, duration, section = column(OFFSET_NAMES), column(DURATION_NAMES), column(SECTION_NAMES)
    onsets = numbers(table, onset)
    is_total = len(table) > 2 and table[word].iloc[-1].rstrip(":") in ("Total", "TOTAL", "Sum", "SUM")
    if is_total and (np.isnan(onsets[-1]) or np.isclose(onsets[-1], np.nansum(onsets[:-1]), rtol=1e-3)):
        table, onsets = table.iloc[:-1], onsets[:-1]  # A spreadsheet's row of totals.
    offsets = (
        numbers(table, offset) if offset else onsets + (numbers(table, duration) if duration else np.nan)
    )
    return Entries(
        table[word].to_numpy(dtype=object),
        onsets,
        offsets,
        np.array([f"line {line}" for line in table.index]),
        other_columns(table, (word, onset, offset)),
        table[section].to_numpy(dtype=object) if section else None,
    )


def _json(path: Path) -> Entries:
    content = read_json(path)
    with reading(path, "Whisper, WhisperX or Gentle output"):
        segments = content.get("segments") or []
        # WhisperX leaves the words of a segment out when it cannot align them.
        in_segments = [
            word
            for segment in segments
            for word in segment.get("words") or [{"word": w} for w in (segment.get("text") or "").split()]
        ]
        timed = any("start" in word for word in in_segments)
        words = in_segments if timed else content.get("words") or content.get("word_segments")
        if not words:
            remedy = "Run Whisper with word timestamps." if segments else "Give an aligner's output."
            raise InputError(f"{path} has no times for single words. {remedy}")
        rows = [
            (word.get("start"), word.get("end"), word["word"] if "word" in word else word["text"])
            for word in words
            if word.get("case") != "not-found-in-transcript"
        ]
        return _entries(rows, "word")


def _textgrid(path: Path, wanted: str | None) -> Entries:
    text = read_text(path)
    with reading(path, "a TextGrid"):
        tiers = _chronological(text) if "chronological" in text[:60] else _by_tier(text, path)
        names = [name for name, _ in tiers]
        if wanted and wanted not in names:
            raise unknown_choice(f"tier of {path}:", wanted, names)
        fitting = (
            [tier for tier in tiers if tier[0] == wanted]
            or [tier for tier in tiers if tier[0].casefold() in ("word", "words")]
            or [tier for tier in tiers if re.search(r"word|token|^ort", tier[0], re.I)]
            or [tier for tier in tiers if not re.search(r"phon|segment|syll", tier[0], re.I)]
        )
        if len(fitting) != 1:
            raise InputError(
                f"{path}: cannot tell which interval tier holds the words ({', '.join(names) or 'none'}). "
                "Name it under `words` in the runs table."
            )
        return _entries([(*row[:2], _unescaped(row[2])) for row in fitting[0][1]], "interval")


def _by_tier(text: str, path: Path) -> list[tuple[str, list[tuple]]]:
    """The interval tiers of the long or short layout."""
    from praatio.utilities import textgrid_io

    # praatio would drop the sign of these, and the last interval of a file without a final line end.
    if re.search(r"xmin ?= ?-[\d.]*[1-9]", text):
        raise InputError(f"{path} has negative times. Save it from Praat as a short text file.")
    parsed = textgrid_io.parseTextgridStr(text + "\n", includeEmptyIntervals=True)
    tiers = [(tier["name"], tier["entries"]) for tier in parsed["tiers"] if tier["class"] == "IntervalTier"]
    sizes = re.findall(r'"IntervalTier" *\n(?:.*\n){3}\D*(\d+)', text)
    for (name, rows), size in zip(tiers, sizes, strict=False):
        if len(rows) < int(size):
            raise InputError(
                f"{path} is cut short: tier {name!r} has {len(rows)} of its {size} intervals. Save it again."
            )
    return tiers


def _chronological(text: str) -> list[tuple[str, list[tuple]]]:
    """The interval tiers of the one layout that praatio lacks."""
    found = re.findall(r'"(?:[^"]|"")*"|![^\n]*|[^\s"!]+', text)
    tokens = iter(t[1:-1].replace('""', '"') if t[0] == '"' else t for t in found if t[0] != "!")
    *_, n_tiers = (next(tokens) for _ in range(4))
    heads = [[next(tokens) for _ in range(4)] for _ in range(int(n_tiers))]
    rows: list[list[tuple]] = [[] for _ in heads]
    for number in tokens:
        tier = int(number) - 1
        rows[tier].append(tuple(next(tokens) for _ in range(3 if heads[tier][0] == "IntervalTier" else 2)))
    return [(head[1], tier) for head, tier in zip(heads, rows, strict=True) if head[0] == "IntervalTier"]


def _unescaped(label: str) -> str:
    r"""Praat's trigraphs as plain text: ``na\i"ve`` has a diaeresis, and an escaped backtick is a quote."""
    label = re.sub(r"\\([A-Za-z])([\"'`^~,])", lambda match: match[1] + _ACCENTS[match[2]], label)
    label = re.sub(r"^\s*\\` ?", "", label)
    return re.sub(r"\\` ?", "'", label)
