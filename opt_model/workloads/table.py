"""The one CSV reader. It streams, and takes a table as people and spreadsheets save it."""

import csv
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import NamedTuple, TextIO

from opt_model.dtypes import DTYPES
from opt_model.errors import InputError, shown, unknown, whole
from opt_model.files import StrPath

MAX_LINE_CHARACTERS = 1 << 20
MAX_TITLE_LINES = 100

_SEPARATORS = ",;\t|"
_ABSENT = ("", "n/a", "na", "nan", "null", "none", "-")
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "是"), True) | dict.fromkeys(("false", "no", "n", "f", "否"), False)
_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. _'\u00a0\u202f])\d{3}(\1\d{3})*")

# PyTorch's, NumPy's and CANN's names for our dtypes, without their prefixes.
_DTYPE_NAMES = {name: name for name in DTYPES} | {
    alias: name
    for name, aliases in {
        "fp16": "float16 half f16",
        "bf16": "bfloat16",
        "fp32": "float32 float f32",
        "int8": "i8 s8",
        "int32": "i32",
        "fp8": "float8 hifloat8 float8_e4m3fn float8_e4m3 float8_e5m2 fp8_e4m3fn fp8_e4m3 fp8_e5m2",
        "mxfp4": "float4_e2m1 float4_e2m1fn_x2 float4_e1m2",
    }.items()
    for alias in aliases.split()
}


def column_name(title: str) -> str:
    """A column's title as we look it up: `Task Duration(us)` is `task_duration_us`."""
    return re.sub(r"[\W_]+", "_", title.lower().replace("µ", "u").replace("μ", "u")).strip("_")


def dtype_name(text: str) -> str:
    """Our name for a dtype such as `torch.bfloat16` or `DT_FLOAT`."""
    bare = text.strip().lower().rpartition(".")[2].removeprefix("dt_").removeprefix("acl_").removesuffix("_t")
    if bare not in _DTYPE_NAMES:
        raise unknown("dtype", text, DTYPES)
    return _DTYPE_NAMES[bare]


@dataclass(frozen=True)
class Header:
    separator: str
    titles: tuple[str, ...]  # as `column_name` gives them
    places: Mapping[str, int]  # by the caller's names; -1 for a name that two columns have


class Row(NamedTuple):
    """One row. Its getters raise InputError without the row's number, which the caller adds.

    A column that the table lacks reads as an empty cell, and an empty cell without a default is an error.
    """

    number: int  # the line of the file on which it starts
    cells: list[str]
    header: Header

    def text(self, column: str) -> str:
        place = self.header.places.get(column)
        if place is None or place >= len(self.cells):
            return ""
        if place < 0:
            raise InputError(f"two columns give {column}")
        width = len(self.header.titles)
        if len(self.cells) > width and any(cell.strip() for cell in self.cells[width:]):
            raise InputError(f"it has {len(self.cells)} cells under {width} titles; quote a cell that has a separator")
        return self.cells[place].strip()

    def has(self, column: str) -> bool:
        """Whether the cell holds a value, and not a blank or `N/A`."""
        return self.text(column).lower() not in _ABSENT

    def whole(self, column: str, default: int | None = None, least: int = 1) -> int:
        if default is not None and not self.has(column):
            return default
        text = self.text(column)
        if grouped := _GROUPED.fullmatch(text):
            mark, repeated = grouped.groups()
            # Under `;` or a tab, either mark may be the decimal one: 4.000 is four or four thousand.
            if mark in ",." and not repeated and self.header.separator != "," and text.endswith("000"):
                raise InputError(f"{column} is {text}, which has two readings; write it without {mark!r}")
            if mark != "." or repeated or self.header.separator != ",":
                text = text.replace(mark, "")
        value = self._decimal(column, text)
        if value != value.to_integral_value():
            raise InputError(f"{column} must be a whole number, not {shown(text)}")
        return whole(column, int(value), least, 2**63 - 1)

    def real(self, column: str, default: float | None = None) -> float:
        if default is not None and not self.has(column):
            return default
        text = self.text(column)
        if self.header.separator == "," and _GROUPED.fullmatch(text.partition(".")[0]):
            text = text.replace(",", "")
        value = float(self._decimal(column, text))
        if not math.isfinite(value):
            raise InputError(f"{column} is too large: {shown(text)}")
        return value

    def flag(self, column: str, default: bool = False) -> bool:
        if not self.has(column):
            return default
        text = self.text(column).lower()
        if re.fullmatch(r"[01]([.,]0+)?", text):
            return text[0] == "1"
        if text not in _FLAGS:
            raise InputError(f"{column} must be 0, 1, true or false, not {shown(text)}")
        return _FLAGS[text]

    def dtype(self, column: str, default: str = "") -> str:
        return dtype_name(self.text(column)) if self.has(column) else default

    def _decimal(self, column: str, text: str) -> Decimal:
        plain = text.replace(",", ".")
        if not _NUMBER.fullmatch(plain):
            raise InputError(f"{column} must be a number, not {shown(text)}" if text else f"{column} is empty")
        return Decimal(plain)


class Table(NamedTuple):
    header: Header
    rows: Iterator[Row]  # without blank rows, comments and repeats of the header


@contextmanager
def open_table(
    path: StrPath, is_header: Callable[[Collection[str]], bool], expected: str, aliases: Mapping[str, str] | None = None
) -> Iterator[Table]:
    """The table in a UTF-8 file, under the first line whose column names satisfy `is_header`.

    `aliases` maps other column names to the caller's. `expected` completes "it needs a header row with ...".
    """
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            lines = _lines(file, path)
            for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
                for separator in _SEPARATORS:
                    header = _header(line, separator, aliases or {})
                    if is_header(header.places.keys()):
                        yield Table(header, _rows(lines, number, header, path))
                        return
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}; is a quote left open?") from None
    raise InputError(f"{path} needs a header row with {expected}")


def _lines(file: TextIO, path: StrPath) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{path} has a line over the limit of {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _header(line: str, separator: str, aliases: Mapping[str, str]) -> Header:
    titles = [column_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    while titles and not titles[-1]:
        titles.pop()
    places: dict[str, int] = {}
    for place, title in enumerate(titles):
        if name := aliases.get(title, title):
            places[name] = -1 if name in places else place
    return Header(separator, tuple(titles), places)


def _rows(lines: Iterator[str], lines_before: int, header: Header, path: StrPath) -> Iterator[Row]:
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader = csv.reader(watched(), delimiter=header.separator, skipinitialspace=True)
    number = lines_before + 1
    for cells in reader:
        if ended:  # the reader ran off the end of the file inside a quoted cell
            raise InputError(f"{path}: the quote that opens in row {number} is never closed")
        if _is_data(cells, header):
            yield Row(number, cells, header)
        number = lines_before + reader.line_num + 1


def _is_data(cells: list[str], header: Header) -> bool:
    filled = filter(None, map(str.strip, cells))
    first = next(filled, "")
    if not first or first[0].isdigit():
        return bool(first)
    if first[0] == "#":
        return any(cell[0].isdigit() for cell in filled)
    return any(column_name(cell) != title for cell, title in zip(cells, header.titles, strict=False))
