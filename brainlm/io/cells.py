"""The rows of a table file, before any row is taken for a header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.io.files import read_text, reading

Rows = dict[int, list[str]]
"""Stripped cells by line number, without empty rows."""

HEAD_ROWS = 60
# What a spreadsheet would run: "=..." and calls after a sign. Dashes and negative numbers are harmless.
FORMULA = re.compile(r"=.|[+\-@].*[(|!]")
_SEPARATORS = "\t;,| "
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a column's name without its case, spacing and a unit of seconds."""
    return re.sub(r"[\s_.#:-]+|[(\[](s|secs?|seconds)[)\]]", "", name.casefold())


def read_rows(path: Path, keys: Collection[str] = ()) -> tuple[Rows, str]:
    """The rows and the separator ("" if there is none). `keys` are `name_key`s that the header may hold."""
    if path.suffix.lower() == ".xlsx":
        return _tidy(_sheet(path).items()), ""
    text = read_text(path)
    lines = text.split("\n")
    head = [line for line in lines[: 20 * HEAD_ROWS] if line.strip(_SEPARATORS)][:HEAD_ROWS]
    separator = _separator(head, keys)
    if separator == " ":
        return _tidy(enumerate((_split(line, " ") for line in lines), 1)), separator
    split = enumerate((line.split(separator or "\n") for line in lines), 1)
    if '"' not in text:
        return _tidy(split), separator
    plain = dict(split)
    if separator in ("\t", ""):
        return _tidy((_multiline(text, plain) or _tabs_unquoted(plain)).items()), separator
    return _tidy(_csv_unquoted(text, separator, plain, path).items()), separator


def _tidy(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    stripped = (
        (number, [_unguarded(cell.strip()) if "'" in cell else cell.strip() for cell in cells])
        for number, cells in rows
    )
    return {number: cells for number, cells in stripped if any(cells)}


def _unguarded(cell: str) -> str:
    """Without the apostrophe that our own tables put before a formula."""
    return cell[1:] if cell[0] == "'" and FORMULA.match(cell, 1) else cell


def _sheet(path: Path) -> Rows:
    import pandas as pd

    with reading(path, "an Excel workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False)
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    if len(filled) > 1:
        raise InputError(f"{path} has several sheets ({', '.join(filled)}). Save the one you need as CSV.")
    return dict(enumerate(sheets[filled[0]].to_numpy().tolist(), 1)) if filled else {}


def _split(line: str, separator: str) -> list[str]:
    if separator in ("\t", ""):
        return line.split(separator or "\n")
    line = line.strip()[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator(head: list[str], keys: Collection[str]) -> str:
    """The separator that reveals most of the expected names or, failing that, gives even rows."""

    def merit(separator: str) -> tuple[bool, int, bool]:
        rows = [_split(line, separator) for line in head]
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
        even = width > 1 and count > len(rows) / 2
        if separator == " ":  # Spaces are also what sentences are made of.
            even = even and all(len(row) == width for row in rows[1:])
            if not even or not any(re.fullmatch(r"[-+.,\deE]+", cell) for cell in rows[-1]):
                return False, -1, False
        split = [row for row in rows if keys and (len(row) > 1 or not separator)]
        found = max(
            (len({name_key(cell.strip('" ')) for cell in row} & set(keys)) for row in split), default=0
        )
        if separator == "," and len(rows[0]) == 1 and all(re.fullmatch(r"-?\d+(,\d+)?", x) for x in head[1:]):
            even = False  # One column with decimal commas.
        return found > 0, found, even or not separator

    return max([*_SEPARATORS, ""], key=merit) if head else ""


def _multiline(text: str, plain: Rows) -> Rows | None:
    """The rows of a TSV file that are even only if its quoted cells may hold tabs and line ends."""

    def is_even(rows: Rows) -> bool:
        return len({len(cells) for cells in rows.values() if any(cells)}) == 1

    with suppress(csv.Error):
        if not is_even(plain) and is_even(rows := dict(_records(text, "\t"))):
            return rows
    return None


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record under CSV quoting, with the line in which it begins."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _tabs_unquoted(rows: Rows) -> Rows:
    """Removes the quotes that a program put around cells, and keeps those that belong to the words."""
    filled = [cells for cells in rows.values() if any(cells)]
    with_quote = [cell.strip() for cells in filled for cell in cells if '"' in cell]

    def inside(cell: str) -> str:
        return cell[1:-1].replace('\\"', '""')  # R escapes a quote with a backslash.

    if not all(
        len(c) > 1 and c[0] == c[-1] == '"' and _QUOTED.fullmatch(f'"{inside(c)}"') for c in with_quote
    ):
        return rows
    escaped = any('"' in cell[1:-1] for cell in with_quote)
    # R quotes every name and word. Excel quotes every cell that has a comma, and no other.
    every_row = sum(any('"' in cell for cell in cells) for cells in filled) >= max(2, 0.8 * len(filled))
    names = any(len(cells) > 1 and all('"' in cell for cell in cells) for cells in filled[:HEAD_ROWS])
    commas = len(with_quote) > 1 and all(("," in cell) == ('"' in cell) for cells in filled for cell in cells)
    if not (escaped or every_row or names or commas):
        return rows
    return {
        number: [inside(cell.strip()).replace('""', '"') if '"' in cell else cell for cell in cells]
        for number, cells in rows.items()
    }


def _csv_unquoted(text: str, separator: str, plain: Rows, path: Path) -> Rows:
    """Reads CSV quoting, unless the quotes are the words' own and would swallow whole rows."""
    widths = Counter(len(cells) for cells in plain.values() if len(cells) > 1)
    even = len(widths) == 1
    rows, following = {}, 1
    try:
        for line, cells in _records(text, separator):
            last = line + sum(cell.count("\n") for cell in cells)
            if even and last > line and len(plain[line]) == len(plain[last]):
                return plain
            rows[line], following = cells, last + 1
    except csv.Error as error:
        if even:
            return plain
        raise InputError(
            f"{path}, line {following}: a quote opens a cell but does not close it. "
            'Write a quote inside a quoted cell twice (""), or save the table with tabs.'
        ) from error
    return rows
