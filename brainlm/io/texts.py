"""The words of a plain text, a table or a transcript, as texts in order, beside the file's own rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.settings import Settings
from brainlm.io.aligners import ONSET_NAMES, SECTION_NAMES, WORD_NAMES
from brainlm.io.cells import name_key
from brainlm.io.files import read_text
from brainlm.io.tables import UNNAMED, find_column, numbers, read_table, require_rows, source
from brainlm.io.transcripts import MARKER, find_restarts, read_transcript
from brainlm.io.word_keys import USUAL_NAMES, no_word_column, ordered_words, usual_column

_TABLES = (".tsv", ".csv", ".xlsx")
_ALIGNERS = (".textgrid", ".json")


class TextSettings(Settings):
    """Which columns of a table hold the words, separate the texts, and give each word's position.

    Those not named are found by their usual names. With `lines`, each line of a plain text is a text.
    """

    word: str | None = None
    by: tuple[str, ...] = ()
    position: str | None = None
    lines: bool = False


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts, and the rows that they came from.

    Attributes
    ----------
    rows : the input's rows and columns in its own order, with a `word` column.
    word_of_row : (n_rows,) places among the words of all `texts`, or -1 for a pause or noise.
    timed : whether the words have onsets.
    notes : what was inferred, as sentences.
    """

    texts: list[list[str]]
    rows: pd.DataFrame
    word_of_row: np.ndarray
    timed: bool = False
    notes: tuple[str, ...] = ()


def read_texts(path: Path, settings: TextSettings | None = None) -> Texts:
    """Any other file than a .tsv, .csv or .xlsx one is a table only if its first line names a word column."""
    settings = settings or TextSettings()
    if path.suffix.lower() in _ALIGNERS:
        story = read_transcript(path, words=settings.word)
        rows = pd.DataFrame({"word": story.words, "onset": story.onsets, "offset": story.offsets})
        return Texts([list(story.words)], rows, np.arange(len(rows)), True, story.notes)
    named = [name for name in (settings.word, settings.position, *settings.by) if name]
    if named or path.suffix.lower() in _TABLES or _has_header(text := read_text(path)):
        usual = [*WORD_NAMES, *ONSET_NAMES, *USUAL_NAMES["by"], *USUAL_NAMES["position"]]
        return table_texts(read_table(path, [*named, *usual]), settings)
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} holds no words. Check the file.")
    rows = pd.DataFrame(
        [(number, word) for number, words in lines for word in words], columns=["line", "word"]
    )
    if settings.lines:
        return Texts([words for _, words in lines], rows, np.arange(len(rows)))
    return Texts([rows["word"].tolist()], rows[["word"]], np.arange(len(rows)))


def table_texts(table: pd.DataFrame, settings: TextSettings) -> Texts:
    """Rows that share a text and a position are one word. Gaps and conflicting words are refused."""
    require_rows(table)
    name = source(table)
    notes: list[str] = []
    word = find_column(table, settings.word) if settings.word else _word_column(table)
    onset = find_column(table, ONSET_NAMES[0], ONSET_NAMES[1:], required=False)
    taken = [word, settings.position, *settings.by]
    usual_by = None if settings.by or onset else usual_column(table, "by", taken, notes)
    by = [find_column(table, column) for column in dict.fromkeys(settings.by or filter(None, [usual_by]))]
    position = settings.position and find_column(table, settings.position)
    if not position and not onset:
        position = usual_column(table, "position", taken, notes)
    spoken = np.array([not (onset and not position and MARKER.fullmatch(cell)) for cell in table[word]])
    if not spoken.any():
        raise InputError(f"{name} holds only pauses and noises in its column {word!r}. Check --word.")
    words, text_of_word, word_of_spoken = ordered_words(
        table[spoken], word, by, position, "Add the missing words"
    )
    if onset and not position:
        _refuse_restarts(table[spoken], onset, text_of_word[word_of_spoken])
    if np.mean(words["word"].str.count(" ") > 1) > 0.5 and not settings.word:
        raise InputError(
            f"{name}: the column {word!r} holds sentences. Give a word per row, or plain text with --lines."
        )
    word_of_row = np.full(len(table), -1)
    word_of_row[spoken] = word_of_spoken
    texts = np.split(words["word"].to_numpy(), np.flatnonzero(np.diff(text_of_word)) + 1)
    rows = table.rename(columns=lambda column: "" if column == f"{UNNAMED}0" else column)
    if "word" not in rows:
        rows["word"] = table[word]
    return Texts([text.tolist() for text in texts], rows, word_of_row, bool(onset), tuple(notes))


def _has_header(text: str) -> bool:
    lines = [line for line in text.split("\n", 20)[:20] if line.strip()]
    for separator in "\t,; ":
        names = {name_key(cell.strip('"')) for line in lines[:1] for cell in line.split(separator)}
        even = len(lines) > 1 and len({line.count(separator) for line in lines}) == 1
        # Prose has spaces and commas too, so there it takes a second usual name.
        others = set(map(name_key, (*ONSET_NAMES, *USUAL_NAMES["by"], *USUAL_NAMES["position"])))
        if names & set(WORD_NAMES) and (separator == "\t" or (even and names & others)):
            return True
    return False


def _word_column(table: pd.DataFrame) -> str:
    if column := find_column(table, WORD_NAMES[0], WORD_NAMES[1:], required=False):
        return column
    raise no_word_column(table)


def _refuse_restarts(table: pd.DataFrame, onset: str, text_of_row: np.ndarray) -> None:
    order = np.argsort(text_of_row, kind="stable")
    onsets = numbers(table, onset)
    for rows in np.split(order, np.flatnonzero(np.diff(text_of_row[order])) + 1):
        if (restarts := find_restarts(onsets[rows])).any():
            section = find_column(table, SECTION_NAMES[0], SECTION_NAMES[1:], required=False) or "COLUMN"
            raise InputError(
                f"{source(table)}, line {table.index[rows[restarts.argmax()]]}: the "
                f"onsets restart. Put the words in order, or separate the sections with --by {section}."
            )
