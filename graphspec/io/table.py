"""Text as people save it, to a table of cells. This finds the dialect, and pandas parses."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from .._backend import Array
from .columns import WORD, as_bytes, is_blank, pandas, read_csv
from .headers import count_header_words, is_title
from .numbers import is_number
from .source import FileError, blank_comments, refuse, windows

# In order of preference. " " is any run of spaces and tabs.
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL)!)")
_UNCLOSED = "a quote is never closed"
_TOO_WIDE = "it has more cells than the rows above"
_SAMPLE_LINES = 300  # from which the dialect is judged
_MOST_TITLES = 10
_WIDEST_BYTES = 64  # wider cells are read as strings, since all would be padded to the widest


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
        rows = [self.split(line) for line in sample.values()]
        widths = [*map(len, rows)]
        usual = max(set(widths[len(rows) // 2 :]), key=lambda width: (widths.count(width), width))
        titles = 0
        while titles < _MOST_TITLES and is_title(rows[titles:], usual, self.separator == " "):
            titles += 1
        self.width = max(widths[titles:])
        self.lines = [*sample][titles:]
        self.top = [row + [""] * (self.width - len(row)) for row in rows[titles:]]
        # The width with any empty cells at the ends of rows, which pandas must be told of.
        self._room = max(len(_split(sample[line], self.separator)) for line in self.lines)

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate((line.decode().strip("\n") for line in io.BytesIO(self._text)), 1)
        return ((number, line) for number, line in lines if line.strip(' \t,;|"\xa0'))

    def split(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        cells = _split(line, self.separator)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def columns(self, skip: int = 0) -> tuple[list[Array], Array]:
        """The cells of the rows from `skip` on, by column; and the line of each row."""
        if skip == len(self.lines):
            raise FileError("there is a header, but no row under it", self.lines[0])
        columns = self._whole_cells(skip)
        lines = self.lines[skip] + np.arange(len(columns[0]))
        spare = [~is_blank(column) for column in columns[self.width :]]
        refuse(np.any(spare, axis=0), lines, _TOO_WIDE)
        columns = columns[: self.width]
        blank = np.flatnonzero(is_blank(columns[0]))
        for column in columns[1:]:
            if len(blank):
                blank = blank[is_blank(column[blank])]
        if len(blank):
            return [np.delete(column, blank) for column in columns], np.delete(lines, blank)
        return columns, lines

    def _whole_cells(self, skip: int) -> list[Array]:
        """pandas cuts cells to the size that it is given, so that grows until none is cut."""
        longest = [max(map(len, map(str.encode, cells))) for cells in zip(*self.top[skip:])]
        longest += [0] * (self._room - self.width)
        sizes = WORD * (np.array(longest) // WORD + 1)
        while True:
            dtypes = [f"S{size}" if size <= _WIDEST_BYTES else object for size in sizes]
            frame = self._frame(skip, dtype=dict(enumerate(dtypes)), skip_blank_lines=False)
            columns = [cells.to_numpy(dtype) for (_, cells), dtype in zip(frame.items(), dtypes)]
            cut = [cells.dtype != object and as_bytes(cells)[:, -1].any() for cells in columns]
            if not any(cut):
                return columns
            sizes[cut] *= 2

    def typed(self, skip: int) -> Any:
        """The same rows as pandas types them, unless that could lose something, as in 007 or +7."""
        for part in windows(b"\n" + self._text):
            before, sign, after = part[:-2], part[1:-1], part[2:]
            # At or below the quote lie the space, the tab and the line break.
            starts_cell = (before <= ord('"')) | (before == ord(self.separator))
            is_prefix = (sign == ord("0")) | (sign == ord("+")) | (sign == ord("-"))
            digit_follows = after - ord("0") < 10  # unsigned, so lower codes wrap around
            if (starts_cell & is_prefix & digit_follows).any():
                return None
        with warnings.catch_warnings(action="ignore", category=pandas().errors.DtypeWarning):
            frame = self._frame(skip)
        spare = frame.iloc[:, self.width :]
        return frame if (spare == "").all(axis=None) else None

    def _frame(self, skip: int, **options: Any) -> Any:
        stream = io.BytesIO(self._text)
        start = self.lines[skip]
        for _ in range(start - 1):
            stream.readline()
        separator = r"\s+" if self.separator == " " else self.separator
        names = range(self._room)
        try:
            return read_csv(stream, sep=separator, names=names, index_col=False, **options)
        except pandas().errors.ParserError:
            for number, line in self.filled_lines():
                unclosed = line.count('"') % 2
                if number >= start and (unclosed or len(_split(line, self.separator)) > len(names)):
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
        if line <= self.lines[0] and not _FAILED_FORMULA.fullmatch(cells[0]):
            return False  # a preamble
        if cells[0][1:] in known:
            return False  # a row that was commented out
        return self.separator != " " or cells[1] in known  # any remark has spaces in it


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return [line]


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
