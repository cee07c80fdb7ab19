"""Tables as people and programs save them. Cells stay text until a caller asks for numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import overload

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.io.cells import HEAD_ROWS, Rows, name_key, read_rows

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null", "none", "."})
UNNAMED = "Unnamed: "

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_AS_WRITTEN = re.compile(r"[-+.0-9eE]*")
_UNIT_OR_ERROR = re.compile(r"-|[(\[].*[)\]]|#.*[!?]|-?inf", re.IGNORECASE)


def read_table(path: str | Path, expected: Sequence[str] = ()) -> pd.DataFrame:
    """The cells of a table as text, indexed by line number. ``attrs["source"]`` is the path.

    The separator, a title above the header and empty rows are worked out. `expected` are names that the
    header may hold; none of them is required.
    """
    keys = {name_key(name) for name in expected}
    rows, separator = read_rows(Path(path), keys)
    return _table(rows, _header_line(rows, keys), separator, path)


def read_numeric_table(path: str | Path) -> tuple[pd.DataFrame, bool]:
    """Like `read_table`, for a table of numbers, and whether it has a header.

    Without one, the columns are numbered from 1. Row names, as pandas and R add them, are dropped.
    """
    rows, separator = read_rows(Path(path))
    head = list(islice(rows, HEAD_ROWS))
    width = max((_width(rows[line]) for line in head[-3:]), default=0)
    wide = [line for line in head if _width(rows[line]) >= max(width - 1, min(width, 2))]
    # A row with one bad cell, or of units, is data to be refused; as a header it would shift every volume.
    first = next((line for line in wide if _is_data(rows[line])), None)
    named = [line for line in wide if first is not None and line < first]
    if first is None:
        header = _header_line(rows, ())
    elif named:
        header = named[-1]
    elif _are_column_numbers([rows[line] for line in head if line >= first]):
        header = first
    else:
        names = [str(number + 1) for number in range(max(width, _width(rows[first])))]
        return _table(
            {0: names} | {n: row for n, row in rows.items() if n >= first}, 0, separator, path
        ), False
    table = _table(rows, header, separator, path)
    return table.drop(columns=f"{UNNAMED}0", errors="ignore"), True


@overload
def find_column(table: pd.DataFrame, name: str, aliases: Sequence[str] = ()) -> str: ...
@overload
def find_column(
    table: pd.DataFrame, name: str, aliases: Sequence[str] = (), required: bool = True
) -> str | None: ...
def find_column(
    table: pd.DataFrame, name: str, aliases: Sequence[str] = (), required: bool = True
) -> str | None:
    """The column called `name`, or else the first of `aliases` that exists, whatever its case and spacing."""
    for candidate in (name, *aliases):
        if candidate in table.columns:
            return candidate
        matches = [column for column in table.columns if name_key(str(column)) == name_key(candidate)]
        if len(matches) > 1:
            raise InputError(f"{source(table)}: the columns {matches} could each be {name!r}. Rename one.")
        if matches:
            return matches[0]
    if not required:
        return None
    listed = ", ".join(str(column)[:40] for column in table.columns[:40])
    raise InputError(
        f"{source(table)} has no column {name!r}. Its columns are: {listed}. Rename the one that is meant."
    )


def numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    """(n_rows,) floats, NaN where a value is missing. Decimal commas are read; doubtful cells are refused."""
    codes, distinct = pd.factorize(table[column].astype(str).fillna(""))
    cells = distinct.tolist()
    # Most columns are as programs write them, and one value such as 0.5 shows that their points are decimal.
    if any("." in cell and not _GROUPED.fullmatch(cell) for cell in cells) and _AS_WRITTEN.fullmatch(
        "".join(cells)
    ):
        with suppress(ValueError):
            return np.array(cells, dtype=float)[codes]
    cells = _ungrouped([_plain(cell) for cell in cells])

    def refusal(cell: str, cause: str) -> InputError:
        line = table.index[np.argmax(codes == cells.index(cell))]
        return InputError(f"{source(table)}, line {line}, column {column!r}: {cell!r} {cause}")

    for cell in cells:
        if not _is_value(cell):
            raise refusal(cell, "is not a number. Write a plain number, or n/a if it is missing.")
    commas = [cell for cell in cells if "," in cell]
    points = [cell for cell in cells if "." in cell and cell != "."]
    if commas and points:
        raise refusal(min(commas, points, key=len)[0], "mixes decimal commas and points. Use only one.")
    marked = commas or points
    if marked and all(map(_GROUPED.fullmatch, marked)) and _may_be_thousands(table, marked[0][-4], cells):
        raise refusal(
            marked[0],
            "could have a decimal mark or a thousands separator. Use decimal points, and no separators.",
        )
    values = [np.nan if cell.casefold() in MISSING else float(cell.replace(",", ".")) for cell in cells]
    return np.array(values, dtype=float)[codes]


def require_rows(table: pd.DataFrame) -> None:
    """Refuses a table that is only a header."""
    if table.empty:
        raise InputError(f"{source(table)} has no rows below its header. Save or download it again.")


def other_columns(table: pd.DataFrame, known: Collection[str | None]) -> dict[str, np.ndarray]:
    """The named columns but `known`: as `numbers` where they can be read so, and else as text."""
    columns = {}
    for name in table.columns:
        if name not in known and not name.startswith(UNNAMED):
            try:
                columns[name] = numbers(table, name)
            except InputError:
                columns[name] = table[name].to_numpy(dtype=object)
    return columns


def source(table: pd.DataFrame) -> str:
    """What to call a table in a message."""
    return table.attrs.get("source", "The table")


def _plain(cell: str) -> str:
    """With ASCII digits, spaces and minus signs."""
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").strip()


def _ungrouped(cells: list[str]) -> list[str]:
    """Removes a thousands separator that cannot be a decimal mark: a space, or one beside the other mark."""
    for group, decimal in ((",", "."), (".", ","), (" ", ".,")):
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+([{decimal}]\d+)?").fullmatch
        if any((match := grouped(cell)) and (match[1] or group == " ") for cell in cells if group in cell):
            return [cell.replace(group, "") if grouped(cell) else cell for cell in cells]
    return cells


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


def _is_data(row: list[str]) -> bool:
    """Whether a row of a numeric table is something other than names."""
    cells = [_plain(cell) for cell in row if cell]
    measured = any(_NUMBER.fullmatch(cell) and not cell.isdecimal() for cell in cells)
    return measured or all(_is_value(cell) or _UNIT_OR_ERROR.fullmatch(cell) for cell in cells)


def _may_be_thousands(table: pd.DataFrame, mark: str, column: list[str]) -> bool:
    """Whether, for all that the rest of the table shows, `mark` in ``1,234`` or ``1.234`` groups digits."""
    if mark == "." and not any(re.fullmatch(r"\d{3}", cell) for cell in column):
        return False
    cells = [str(cell) for cell in table.head(500).to_numpy().ravel()]
    decimals = [cell for cell in cells if _NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)]
    if any(mark in cell for cell in decimals):
        return False
    comma_locale = table.attrs.get("separator") == ";" or any("," in cell for cell in decimals)
    return comma_locale == (mark == ".")


def _width(cells: list[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def _are_column_numbers(rows: list[list[str]]) -> bool:
    """Whether the first row is increasing whole numbers (parcels, or pandas' default) above measurements."""
    names = [cell for cell in rows[0] if cell]
    if len(names) < 2 or not all(name.isdecimal() for name in names):
        return False
    whole = sum(all(cell.lstrip("-").isdecimal() for cell in row if cell) for row in rows[1:])
    counts = [int(name) for name in names] == list(range(len(names)))
    return bool(np.all(np.diff([int(name) for name in names]) > 0)) and (counts or whole == 0)


def _header_line(rows: Rows, keys: Collection[str]) -> int:
    """The first row with most of the expected names or, without any, the first as wide as most rows."""
    head = dict(islice(rows.items(), HEAD_ROWS))
    if not head:
        return 0
    width = Counter(map(_width, reversed(head.values()))).most_common(1)[0][0]
    wide = [line for line, cells in head.items() if _width(cells) >= max(width - 1, min(width, 2))]
    found = {line: len({name_key(cell) for cell in head[line]} & set(keys)) for line in wide}
    best = max(wide, key=lambda line: found[line])
    # A row of data may hold the word "word", but a header holds no numbers.
    if found[best] > 1 or (found[best] and not any(map(_NUMBER.fullmatch, head[best]))):
        return best
    return next(line for line in wide if _width(head[line]) >= width)


def _table(rows: Rows, header: int, separator: str, path: str | Path) -> pd.DataFrame:
    if header not in rows:
        raise InputError(f"{path}: the file has no rows. Save or download it again.")
    names = rows[header][: _width(rows[header])]
    # A header comes again where files were joined.
    body = {
        n: cells for n, cells in rows.items() if n > header and (cells != rows[header] or len(names) == 1)
    }
    if (
        separator in ("\t", " ")
        and body
        and all(_is_row_name(n, c, names) for n, c in enumerate(body.values()))
    ):
        names = ["", *names]
    if separator == " " and body and len(names) > (n_cells := max(map(len, body.values()))):
        if names[0] != "#" or len(names) > n_cells + 1:
            raise InputError(
                f"{path}, line {header}: the header has {len(names)} names, but the rows have {n_cells} "
                "cells. Save the table with tabs, or give names without spaces."
            )
        names = names[1:]  # numpy.savetxt writes its header as a comment.
    width = len(names)
    for line, cells in body.items():
        if len(cells) != width:
            if any(cells[max(width, len(rows[header])) :]):
                raise InputError(
                    f"{path}, line {line}: {_width(cells)} cells, but the header has {width}. "
                    "Quote cells that hold the separator, such as decimal commas in a CSV file."
                )
            body[line] = (cells + [""] * width)[:width]
    twice = [name for name, count in Counter(names).items() if name and count > 1]
    if twice:
        raise InputError(f"{path}, line {header}: two columns are called {twice[0]!r}. Rename one.")
    columns = [name or f"{UNNAMED}{position}" for position, name in enumerate(names)]
    table = pd.DataFrame(list(body.values()), index=list(body), columns=columns, dtype=str)
    blank = [
        column for column, name in zip(columns, names, strict=True) if not name and not any(table[column])
    ]
    table = table.drop(columns=blank)
    table.attrs = {"source": str(path), "separator": separator}
    return table


def _is_row_name(position: int, cells: list[str], names: list[str]) -> bool:
    """R's write.table numbers the rows, and gives that column no place in the header."""
    return len(cells) == len(names) + 1 and cells[0] == str(position + 1) and bool(cells[-1])
