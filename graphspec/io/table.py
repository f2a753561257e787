"""Text as people save it, to a table of cells. This finds the dialect, and pandas parses."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .columns import FLOAT, WORD, as_bytes, is_blank, pandas, parse
from .formulas import FAILED_FORMULAS
from .headers import count_header_words, is_title
from .numbers import is_number, plain_numbers
from .source import FileError, blank_comments, refuse, windows

# In order of preference. " " is any run of spaces and tabs.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_UNCLOSED = "a quote is never closed"
_TOO_WIDE = "it has more cells than the rows above"
_SAMPLE_LINES = 300  # from which the dialect is judged
_KIND_ROWS = 30  # from which a column's kind is guessed
_MOST_TITLES = 10
_WIDEST_BYTES = 64  # wider cells are read as strings, since all would be padded to the widest


class Body(NamedTuple):
    """A table's rows, by column."""

    columns: list[Array]
    lines: Array  # of each row in the file
    decimal: str | None  # the sign, if it is settled


class TextTable:
    """The rows of a delimited file, without comments, titles and blank rows.

    `top` holds the first rows, padded to `width` cells, and `lines` their numbers in the file.
    """

    def __init__(self, text: bytes) -> None:
        if text.startswith(b"sep="):  # Excel's hint; the separator is judged from the rows
            text = text[len(b"sep=,") :]
        self._text, self.comments = blank_comments(text, b"#%")
        sample = dict(islice(self.filled_lines(), _SAMPLE_LINES))
        if not sample:
            raise FileError("it has no rows")
        self.separator = _separator([*sample.values()])
        padded = {number: _split(line, self.separator) for number, line in sample.items()}
        rows = [*map(_trimmed, padded.values())]
        widths = [*map(len, rows)]
        usual = max(set(widths[len(rows) // 2 :]), key=lambda width: (widths.count(width), width))
        titles = 0
        while titles < _MOST_TITLES and is_title(rows[titles:], usual, self.separator == " "):
            titles += 1
        self.lines = [*sample][titles:]
        first = self.lines[0]
        if sample[first].count('"') % 2:  # a spreadsheet's heading may hold line breaks
            with suppress(csv.Error):
                cells, last = self._row_at(first)
                if last <= self.lines[-1]:
                    padded[first] = cells
                    self.lines[1:] = [line for line in self.lines if line > last]
        rows = [_trimmed(padded[line]) for line in self.lines]
        self.width = max(map(len, rows))
        self.top = [row + [""] * (self.width - len(row)) for row in rows]
        # The width with any empty cells at the ends of rows, which pandas must be told of.
        self._room = max(len(padded[line]) for line in self.lines)

    def _stream_at(self, line: int) -> io.BytesIO:
        stream = io.BytesIO(self._text)
        for _ in range(line - 1):
            stream.readline()
        return stream

    def _row_at(self, line: int) -> tuple[list[str], int]:
        """The cells of the row that begins on this line, and the line on which it ends."""
        # The extra line puts the end of a quote that is never closed beyond every row.
        lines = chain(map(bytes.decode, self._stream_at(line)), ["\n"])
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        cells = [*map(str.strip, next(reader))]
        return cells, line + reader.line_num - 1

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate((line.decode().strip("\n") for line in io.BytesIO(self._text)), 1)
        return ((number, line) for number, line in lines if line.strip(' \t,;|"\xa0'))

    def split(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        return _trimmed(_split(line, self.separator))

    def body(self, skip: int, values: Iterable[int] = (), decimal: str | None = None) -> Body:
        """The rows from `skip` on. Of the columns in `values`, plain numbers come as floats."""
        if skip == len(self.lines):
            raise FileError("there is a header, but no row under it", self.lines[0])
        sample = self.top[skip : skip + _KIND_ROWS]
        plain, sign = plain_numbers({k: [row[k] for row in sample] for k in values}, decimal)
        try:
            columns = self._columns(skip, plain, sign)
            decimal = sign
        except ValueError:  # only the text can say what is wrong, if anything is
            columns = self._columns(skip, [], None)
        lines = self.lines[skip] + np.arange(len(columns[0]))
        spare = [~is_blank(column) for column in columns[self.width :]]
        refuse(np.any(spare, axis=0), lines, _TOO_WIDE)
        columns = columns[: self.width]
        blank = np.flatnonzero(is_blank(columns[0]))
        for column in columns[1:]:
            if len(blank):
                blank = blank[is_blank(column[blank])]
        if len(blank):
            columns = [np.delete(column, blank) for column in columns]
            lines = np.delete(lines, blank)
        return Body(columns, lines, decimal)

    def _columns(self, skip: int, plain: list[int], decimal: str | None) -> list[Array]:
        """Floats for the plain columns, and text for the others."""
        options: dict[str, Any] = {}
        if plain:
            empty = {k: [""] for k in plain}
            options = {"na_filter": True, "keep_default_na": False, "na_values": empty}
            options["decimal"] = decimal
        sizes = self._likely_sizes(skip, {*range(self._room)} - {*plain})
        while True:  # pandas cuts text to the size that it is given, so that grows until it fits
            short = [k for k, size in sizes.items() if size <= _WIDEST_BYTES]
            dtypes: dict[int, Any] = dict.fromkeys(sizes, np.dtype(object))
            dtypes |= {k: np.dtype(f"S{sizes[k]}") for k in short}
            dtypes |= dict.fromkeys(plain, FLOAT)
            columns = self._parse(skip, dtype=dtypes, **options)
            if any(np.isinf(columns[k]).any() for k in plain):
                raise ValueError("a number is not finite")
            for k in short:
                columns[k] = columns[k].astype(dtypes[k], copy=False)  # pandas 2 gives objects
            cut = [k for k in short if as_bytes(columns[k])[:, -1].any()]
            if not cut:
                return columns
            sizes |= {k: 2 * sizes[k] for k in cut}

    def _likely_sizes(self, skip: int, places: set[int]) -> dict[int, int]:
        """The bytes that these columns' cells need. Ids that count up are longest at the end."""
        last_line = self._text[self._text.rfind(b"\n", 0, -1) + 1 :]
        rows = [*self.top[skip:], self.split(last_line.decode())]
        sizes = {}
        for k in places:
            longest = max((len(row[k].encode()) for row in rows if k < len(row)), default=0)
            sizes[k] = WORD * (longest // WORD + 1)
        return sizes

    def typed(self, skip: int) -> list[Array] | None:
        """The same rows as pandas types them, unless that could lose something, as in 007 or +7."""
        for part in windows(b"\n" + self._text):
            before, sign, after = part[:-2], part[1:-1], part[2:]
            # At or below the quote lie the space, the tab and the line break.
            starts_cell = (before <= ord('"')) | (before == ord(self.separator))
            is_prefix = (sign == ord("0")) | (sign == ord("+")) | (sign == ord("-"))
            digit_follows = after - ord("0") < 10  # unsigned, so lower codes wrap around
            if (starts_cell & is_prefix & digit_follows).any():
                return None
        columns = self._parse(skip, skip_blank_lines=True)
        is_too_wide = any((column != "").any() for column in columns[self.width :])
        return None if is_too_wide else columns

    def _parse(self, skip: int, **options: Any) -> list[Array]:
        start = self.lines[skip]
        offset = self._stream_at(start).tell()
        # Looking for spaces at the start of each cell slows pandas by a third.
        options["skipinitialspace"] = self._text.find(b" ", offset) >= 0
        try:
            return parse(self._text, offset, self._room, self.separator, **options)
        except pandas().errors.ParserError:
            for number, line in self.filled_lines():
                unclosed = line.count('"') % 2
                if number >= start and (unclosed or len(_split(line, self.separator)) > self._room):
                    raise FileError(_UNCLOSED if unclosed else _TOO_WIDE, number) from None
            raise FileError(_UNCLOSED) from None

    def require_no_id_in_comments(self, ids: Any) -> None:
        """Ids such as #python would be lost as comments wherever they begin a line."""
        rows = {k: self.split(text) for k, text in self.comments.items() if re.match(r".\w", text)}
        rows = {line: cells for line, cells in rows.items() if len(cells) == self.width}
        if not rows:
            return
        known = set(ids)
        some_id_has_sign = any(name[:1] in ("#", "%") for name in known)
        for line, cells in rows.items():
            if some_id_has_sign or self._could_be_a_row(line, cells, known):
                advice = "put a space after the sign of a comment, or double quotes around an id"
                raise FileError(f"{cells[0]!r} could be a comment or a node id; {advice}", line)

    def _could_be_a_row(self, line: int, cells: list[str], known: set[str]) -> bool:
        """For a comment that has as many cells as a row."""
        if line <= self.lines[0] and cells[0] not in FAILED_FORMULAS:
            return False  # a preamble
        if cells[0][1:] in known:
            return False  # a row that was commented out
        return self.separator != " " or cells[1] in known  # any remark has spaces in it


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    elif line and '"' not in line:  # several times quicker than `csv`
        return [*map(str.strip, line.split(separator))]
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [*map(str.strip, cells)]
    return [line]


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return cells[:count]


def _separator(lines: list[str]) -> str:
    def fit(separator: str) -> tuple[float, bool]:
        """The share of the last lines that it splits, and whether it reveals a header."""
        split = [len(_split(line, separator)) > 1 for line in lines[len(lines) // 2 :][-20:]]
        top = (_split(line, separator) for line in lines[:10] if separator in line)
        headed = separator != " " and any(map(count_header_words, top))
        return min(sum(split) / len(split), 0.9), headed  # a few odd lines must not decide

    def has_decimal_commas(cells: list[str]) -> bool:
        numbers = [bool(is_number(cell)) and cell[-1] != "," for cell in cells]
        if not cells or ("," in cells[0] and "," in lines[0] and not all(numbers)):
            return False
        if not all(number for number, cell in zip(numbers, cells) if "," in cell):
            return False
        return len(cells) > 2 or (len(cells) == 2 and numbers[0] and "," not in cells[0])

    best = max(SEPARATORS, key=fit)
    if best == "," and all(has_decimal_commas(line.split()) for line in lines[1:] or lines):
        return " "
    return best
