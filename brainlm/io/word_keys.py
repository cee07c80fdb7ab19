"""The columns that say which word a row is about: whole texts from rows in any order, and joins to them."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.words import bare_word, natural_order
from brainlm.io.cells import name_key
from brainlm.io.tables import find_column, numbers, source

USUAL_NAMES = {
    "word": ("word", "token"),
    "by": ("item", "story", "text", "item_id", "story_id", "text_id"),
    "position": ("position", "zone", "word_position", "word_number", "word_index"),
    "participant": ("participant", "subject", "WorkerId", "subj", "participant_id", "subject_id"),
}


def usual_column(table: pd.DataFrame, role: str, taken: Sequence[str | None], notes: list[str]) -> str | None:
    """The one column with a usual name for `role`. Several that group the rows alike count as one."""
    keys, used = set(map(name_key, USUAL_NAMES[role])), {name_key(name) for name in taken if name}
    found = [column for column in table.columns if name_key(str(column)) in keys - used]
    groupings = {pd.factorize(table[column])[0].tobytes() for column in found} if len(found) > 1 else ()
    if len(groupings) > 1 or (groupings and role in ("word", "position")):
        raise InputError(
            f"{source(table)}: any of the columns {', '.join(found)} could be meant. Choose with --{role}."
        )
    if found:
        notes.append(f"Using --{role} {found[0]}.")
    return found[0] if found else None


def no_word_column(table: pd.DataFrame) -> InputError:
    """The error for a table in which no column has a usual name for the words."""
    return InputError(
        f"{source(table)}: which column holds the words? Name it with --word. The columns are: "
        f"{', '.join(map(str, table.columns[:40]))}."
    )


def numeric(table: pd.DataFrame, column: str) -> np.ndarray:
    """`numbers`, for a column that may hold numbers already."""
    if not pd.api.types.is_numeric_dtype(table[column]):
        return numbers(table, column)
    values = table[column].to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def numbered(table: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number and the distinct labels as text, in natural order: 2 comes before 10."""
    codes, distinct = pd.factorize(table[column])
    labels = [unicodedata.normalize("NFC", str(label)).strip() for label in distinct]
    if pd.api.types.is_float_dtype(distinct):
        labels = [label.removesuffix(".0") for label in labels]
    if np.any(empty := np.array([*(not label for label in labels), True])[codes]):
        raise InputError(
            f"{source(table)}, line {table.index[empty.argmax()]}: the column {column!r} is empty. Fill it "
            "in. (In pandas, keep_default_na=False keeps words such as null.)"
        )
    ordered = sorted(set(labels), key=natural_order)
    return pd.Index(ordered).get_indexer(labels)[codes], np.array(ordered, dtype=object)


def ordered_words(
    table: pd.DataFrame, word: str, by: list[str], position: str | None, gap_remedy: str
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The distinct words in order, the text of each, and the word of each row. A gap is refused."""
    labels = {column: numbered(table, column) for column in by}
    text = np.zeros(len(table), dtype=int)
    for codes, distinct in labels.values():
        text = np.unique(text * len(distinct) + codes, return_inverse=True)[1]
    place = (
        _positions(table, position) if position else pd.Series(text).groupby(text).cumcount().to_numpy() + 1
    )
    _, first, word_of = np.unique(
        text * (np.ptp(place) + 1) + place - place.min(), return_index=True, return_inverse=True
    )
    spelling, spellings = numbered(table, word)
    columns = {column: distinct[codes[first]] for column, (codes, distinct) in labels.items()}
    columns[position or "position"] = place[first]
    words = (
        pd.DataFrame(columns).rename(columns={"word": "word_given"}).assign(word=spellings[spelling[first]])
    )
    if np.any(clash := spelling != spelling[first][word_of]):
        row = clash.argmax()
        raise InputError(
            f"{source(table)}, lines {table.index[first[word_of[row]]]} and {table.index[row]}: two "
            f"different words, {words['word'][word_of[row]]!r} and {spellings[spelling[row]]!r}, at "
            f"{word_key(words, word_of[row])}. Correct one, or name all the columns that separate "
            "texts with --by."
        )
    text, place = text[first], place[first]
    opens = np.diff(text, prepend=-1) > 0
    expected = np.append(min(place[0], 1), place[:-1] + 1)
    if np.any(place != expected):
        expected[opens] = min(place.min(), 1)
    if np.any(gaps := place != expected):
        row = gaps.argmax()
        absent = words.iloc[[row]].copy()
        absent.iloc[0, -2] = expected[row]
        raise InputError(
            f"{source(table)}: no row has {word_key(absent, 0)}, and the model must not read a text with "
            f"a gap. {gap_remedy}."
        )
    return words, text, word_of


def join_words(
    table: pd.DataFrame, words: pd.DataFrame, word: str, by: list[str], position: str | None, listing: str
) -> np.ndarray:
    """Each trial's row of `words`."""
    assert position is not None
    keys = [distinct[codes] for codes, distinct in (numbered(table, find_column(table, name)) for name in by)]
    keys.append(_positions(table, find_column(table, position)))
    found = pd.MultiIndex.from_frame(words.iloc[:, :-1]).get_indexer(pd.MultiIndex.from_arrays(keys))
    if np.any(found < 0):
        row = found.argmin()
        key = ", ".join(f"{name} {values[row]}" for name, values in zip([*by, position], keys, strict=True))
        raise InputError(
            f"{source(table)}, line {table.index[row]}: {listing} has no word at {key}. Check that both "
            "files name the texts and count the words alike."
        )
    if column := find_column(table, word, required=False):
        # Tables of times often drop a word's punctuation or capital.
        given = table[column].astype(str).fillna("")
        bare = [
            each.map({w: bare_word(w) for w in each.unique()}).to_numpy() for each in (given, words["word"])
        ]
        if np.any(clash := (bare[0] != bare[1][found]) & (given != "").to_numpy()):
            row = clash.argmax()
            raise InputError(
                f"{source(table)}, line {table.index[row]}: two different words at "
                f"{word_key(words, found[row])}: {given.iloc[row]!r} here, and {words['word'][found[row]]!r} "
                f"in {listing}. Correct one, and check that both files count the words alike."
            )
    return found


def word_key(words: pd.DataFrame, row: int) -> str:
    return ", ".join(f"{name} {value}" for name, value in words.iloc[row, :-1].items())


def _positions(table: pd.DataFrame, column: str) -> np.ndarray:
    values = numeric(table, column)
    if np.any(bad := ~(values == values.round())):
        raise InputError(
            f"{source(table)}, line {table.index[bad.argmax()]}, column {column!r}: "
            f"{table[column].iloc[bad.argmax()]!r} is not a word's position. Give a whole number."
        )
    return values.astype(np.int64)
