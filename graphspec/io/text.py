"""A text file as people save it, to a table of cells that knows its line numbers.

pandas does the parsing. This decides what to tell it: where the table starts, and what separates
its cells.
"""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._errors import optional_import
from .._files import PathLike

SEPARATORS = "\t", ";", ",", "|", " "  # in order of preference; " " is any run of spaces and tabs
_SAMPLE_LINES = 300
_COMMENT = re.compile(rb"^[ \t]*(?:[#%].*|sep=.)$", re.MULTILINE)
_HEADER_WORDS = re.compile(
    r"(?i)(source|src|from|target|dst|dest|destination|to|start|end|origin|node|vertex|id|name"
    r"|weight|label|class)([\s_.-]?(node|nid|id|name|vertex|[12ab]))*"
)
COMPRESSION: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def pandas() -> Any:
    return optional_import("pandas", "io")


def suffix(path: PathLike) -> str:
    """The file's kind, under any compression."""
    path = Path(str(path).lower())
    return (path.with_suffix("") if path.suffix in (*COMPRESSION, ".zip") else path).suffix


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed according to its name."""
    ending = Path(path).suffix.lower()
    with open(path, "rb") as file:
        try:
            if ending == ".zip":
                archive = zipfile.ZipFile(file)
                names = [
                    n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n
                ]
                if len(names) != 1:
                    raise ValueError(f"{path} holds {len(names)} files; unpack the one to read")
                yield archive.open(names[0])  # type: ignore[misc]
            else:
                yield COMPRESSION[ending](file) if ending in COMPRESSION else file
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is damaged or cut short ({error})") from None


def is_number(cell: str) -> bool:
    """In either decimal notation. For judging headers, not for reading values."""
    return bool(re.fullmatch(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell))


def is_header_word(cell: str) -> bool:
    return bool(_HEADER_WORDS.fullmatch(cell))


def _cells_of(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return [
            *map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        ]
    except csv.Error:
        return [line]


def _factorize_bytes(cells: Any) -> tuple[Any, list[str]]:
    """Codes for byte strings of a fixed width, eight bytes at a time."""
    first, *others = cells.view(np.uint64).reshape(len(cells), -1).T
    codes, values = pandas().factorize(first)
    for word in (word for word in others if word.any()):
        more, seen = pandas().factorize(word)
        codes, values = pandas().factorize(codes * len(seen) + more)
    places = np.empty(len(values), np.int64)
    places[codes] = np.arange(len(codes))
    return codes, [cell.decode() for cell in cells[places].tolist()]


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether a word of a row is an id further down."""
    return any(
        cell and not is_number(cell) and cell in other[:2] for other in below for cell in row
    )


def _spaced_with_decimal_commas(line: str) -> bool:
    cells = line.split()
    plain = all(is_number(cell) for cell in cells if "," in cell) and "," not in cells[0]
    return plain and (len(cells) > 2 or (len(cells) == 2 and is_number(cells[0])))


class TextTable:
    """The rows of a delimited file, without comments, titles and blank rows.

    Attributes
    ----------
    top : list of list of str
        The first rows, for deciding whether there is a header.
    """

    def __init__(self, path: PathLike, content: bytes, encoding: str) -> None:
        self.path = path
        if suffix(path) in (".xlsx", ".xls", ".ods"):
            raise ValueError(f"{path} is a spreadsheet; save it as CSV first")
        try:
            text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). Save it as UTF-8, or name its "
                "encoding with encoding= (--encoding), such as cp1252 or utf-16"
            ) from None
        if "\0" in text:
            raise ValueError(f"{path} holds zero bytes; if it is UTF-16, name that with --encoding")
        self._content = text.removeprefix("\ufeff").rstrip("\x1a").encode()
        del text
        self.comments: list[tuple[int, str]] = []
        if b"#" in self._content or b"%" in self._content or self._content.startswith(b"sep="):
            self._blank_comments()
        self._find_table()

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}")

    def split(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        cells = _cells_of(line, self.separator)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _blank_comments(self) -> None:
        # Searching only near the signs keeps this quick on millions of lines.
        content = self._content
        end = content.find(b"\n", max(content.rfind(b"#"), content.rfind(b"%"), 0)) % (
            len(content) + 1
        )
        line, position = 1, 0
        for match in _COMMENT.finditer(content, 0, end):
            line, position = line + content.count(b"\n", position, match.start()), match.start()
            self.comments.append((line, match[0].decode().strip()))
        self._content = _COMMENT.sub(b"", content[:end]) + content[end:]

    def _find_table(self) -> None:
        numbered = (
            (k, line.decode().strip("\n")) for k, line in enumerate(io.BytesIO(self._content), 1)
        )
        sample = list(
            islice(((k, line) for k, line in numbered if line.strip(' \t,;|"\xa0')), _SAMPLE_LINES)
        )
        if not sample:
            raise ValueError(f"{self.path} has no rows")

        def fit(separator: str) -> tuple[float, bool, int]:
            """The share of the last lines that it splits, and whether it reveals a header."""
            split = [
                len(_cells_of(line, separator)) > 1 for _, line in sample[len(sample) // 2 :][-20:]
            ]
            cells = [_cells_of(line, separator) for _, line in sample[:10] if separator in line]
            header = separator != " " and any(map(is_header_word, chain(*cells)))
            return min(sum(split) / len(split), 0.9), header, -SEPARATORS.index(separator)

        self.separator = max(SEPARATORS, key=fit)
        if self.separator == "," and all(
            _spaced_with_decimal_commas(x) for _, x in sample[1:] or sample
        ):
            self.separator = " "
        rows = [self.split(line) for _, line in sample]
        widths = [len(row) for row in rows]
        usual = max(set(widths[len(rows) // 2 :]), key=lambda width: (widths.count(width), width))
        first = next((k for k, row in enumerate(rows) if not self._is_title(rows, k, usual)), 0)
        self.top, self._lines = rows[first:], [k for k, _ in sample[first:]]
        self.width = max(widths[first:])
        self._padded_width = max(len(_cells_of(line, self.separator)) for _, line in sample[first:])

    def _is_title(self, rows: list[list[str]], k: int, usual: int) -> bool:
        """A row above the table has words, and a shape that no row of the table has."""
        row = rows[k]
        if k >= min(10, len(rows) - 1) or all(is_number(cell) for cell in row):
            return False
        below = [other for other in rows[k + 1 :] if len(other) > 1]
        ids = [other[0] for other in below[1:] or below]
        if not below or sum(map(is_header_word, row)) >= min(2, usual) or _recurs(row, below):
            return False
        words = not any(map(is_number, below[0]))
        named = sum(map(is_header_word, below[0])) >= (2 if len(row) == usual else 1)
        header = (named and (words or len(row) < usual)) or (words and all(map(is_number, ids)))
        if header and len(below) > 1 and not is_number(row[0]) and not _recurs(below[0], below[1:]):
            return True
        if len(row) >= usual:
            return len(row) > usual and self.separator == " " and not all(map(is_number, row[2:]))
        # A short row may be a node with no label, or half an edge, unless it is unlike their ids.
        spaced = " " in row[0] and not any(" " in name for name in ids)
        return spaced or (len(row) == 1 and not is_number(row[0]) and all(map(is_number, ids)))

    @property
    def first_line(self) -> int:
        return self._lines[0]

    def rows(self, skip: int, dtype: Any, **options: Any) -> Any:
        """The table after so many of its rows, as a DataFrame whose index is the line number."""
        pd, start = pandas(), self._lines[skip] if skip < len(self._lines) else None
        if start is None:
            raise self.error(self.first_line, "there is a header, but no row under it")
        position = 0
        for _ in range(start - 1):
            position = self._content.index(b"\n", position) + 1
        stream = io.BytesIO(self._content)
        stream.seek(position)
        width = self._padded_width
        try:
            frame = pd.read_csv(
                stream, sep=r"\s+" if self.separator == " " else self.separator, header=None,
                names=range(width), index_col=False, dtype=dtype, skipinitialspace=True,
                keep_default_na=False, **{"skip_blank_lines": False} | options,
            )  # fmt: skip
        except pd.errors.ParserError as error:
            found = re.search(r"(?:line|row) (\d+)", str(error))
            cause = (
                "a quote is never closed"
                if "EOF" in str(error)
                else f"it has more than {width} cells"
            )
            offset = int(found[1]) - ("EOF" not in str(error)) if found else 0
            raise self.error(start + offset, cause) from None
        frame.index += start
        return frame

    def coded(self, skip: int) -> tuple[Any, Any, Any]:
        """The rows that are not blank: a code for each cell, each code's text, and the lines."""
        # Making a string for every cell is slow, so short cells are first told apart as bytes.
        least = 8 * (max(len(cell.encode()) for row in self.top for cell in [*row, ""]) // 8 + 1)
        for size in least, least + 8, 0:
            dtype = f"S{size}" if 0 < size <= 64 else object
            frame = self.rows(skip, dtype, na_filter=False)
            cells = np.stack([frame[k].to_numpy(dtype) for k in frame.columns], axis=1).ravel()
            if cells.dtype == object:
                codes, texts = pandas().factorize(cells)
                break
            if not cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any():  # none was cut
                codes, texts = _factorize_bytes(cells)
                break
        merged, texts = pandas().factorize(np.array([*map(str.strip, texts)], object))
        codes = merged.astype(np.int32)[codes].reshape(frame.shape)
        filled = (texts != "")[codes]
        width = max(
            [self.width, *(k + 1 for k in range(self.width, frame.shape[1]) if filled[:, k].any())]
        )
        kept = slice(None) if filled[:, 0].all() else filled.any(axis=1)
        return codes[kept, :width], texts, frame.index[kept]

    def cells(self, skip: int) -> Any:
        """Like `rows`, with every cell as stripped text, and without blank rows."""
        codes, texts, lines = self.coded(skip)
        return pandas().DataFrame(texts[codes], lines, dtype=object)

    def may_have_padded_integers(self) -> bool:
        """Whether some cell might be an id such as 007 or +7, which a number would not keep."""
        content, size = self._content, 1 << 18
        data = np.frombuffer(content, np.uint8)
        for start in range(0, len(data), size):
            part = data[start : start + size + 2]
            before, sign, after = part[:-2], part[1:-1], part[2:]
            opens = (before <= 34) | (before == ord(self.separator))  # a space, a quote or a break
            if (opens & ((sign == 48) | (sign == 43) | (sign == 45)) & (after - 48 < 10)).any():
                return True
        return bool(re.match(rb"[0+-]\d", content))

    def line_of(self, row: int) -> int:
        """The line of one of the `top` rows."""
        return self._lines[row]

    def require_no_id_in_comments(self, ids: Any) -> None:
        """Ids such as #python would be lost as comments wherever they begin a line."""
        rows = [
            (line, self.split(text)) for line, text in self.comments if re.match(r"[#%]\w", text)
        ]
        rows = [(line, cells) for line, cells in rows if len(cells) == self.width]
        known = set(ids) if rows else set()
        marked = any(name[:1] in ("#", "%") for name in known)
        for line, cells in rows:
            # A row that was commented out names a known node after the sign.
            unexplained = line > self.first_line and cells[0][1:] not in known
            if marked or (unexplained and (self.separator != " " or cells[1] in known)):
                raise self.error(
                    line,
                    f"{cells[0]!r} could be a comment or a node id; put a space after the sign of "
                    "a comment, or double quotes around an id",
                )
