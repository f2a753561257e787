"""Cells as pandas parses them, and what can be told of a whole column at once.

Making a string for every cell is slow, so a column is the first of these that fits it:

- floats, with NaN for an empty cell;
- UTF-8 bytes, padded with at least one zero to a multiple of eight;
- strings, if the cells are long.

Text keeps any blanks around it until `strings` or `factorize` strips them.
"""

import io
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array
from .._backend.threads import CHUNK_BYTES, for_chunks
from .._errors import optional_import

WORD = 8  # bytes, which are compared together as one integer
SPACE = ord(" ")  # tabs and line breaks have lower codes
# Given a bare type, pandas changes the warning filters for a moment, which threads cannot share.
FLOAT = np.dtype(float)
_PIECE_BYTES = 1 << 22
_PIECE_BYTES_PER_COLUMN = 1 << 16  # enough to repay pandas' set-up for a column


def pandas() -> Any:
    return optional_import("pandas", "io")


def parse(text: bytes, start: int, width: int, separator: str, **options: Any) -> list[Array]:
    """The columns of `text[start:]`, from `pandas.read_csv`. " " separates as any run of blanks."""
    options = {"na_filter": False, "skip_blank_lines": False} | options
    options["sep"] = r"\s+" if separator == " " else separator
    # Older versions get the last digits wrong, unless they take the GIL for every number.
    is_old = pandas().__version__.startswith(("2.", "3.0."))
    if is_old:
        options["float_precision"] = "round_trip"
    # A row of zeros leads each piece. Otherwise pandas would drop any extra cells of its first row,
    # and take a piece of true and false for 1 and 0.
    zeros = separator.join("0" * width).encode() + b"\n"

    def parse_piece(start: int, stop: int) -> list[Array]:
        stream = io.BytesIO(zeros + memoryview(text)[start:stop])
        frame = pandas().read_csv(
            stream, header=None, names=range(width), index_col=False, low_memory=False, **options
        )
        return [column.to_numpy()[1:] for _, column in frame.items()]

    cuts = _cuts(text, start, max(_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * width))
    pieces: list[list[Array]] = [[] for _ in cuts[1:]]

    def parse_pieces(first: int, last: int) -> None:
        for k in range(first, last):
            pieces[k] = parse_piece(cuts[k], cuts[k + 1])

    try:
        if is_old:
            parse_pieces(0, len(pieces))
        else:
            for_chunks(parse_pieces, len(pieces), CHUNK_BYTES)
    except pandas().errors.ParserError:  # a cut may have fallen between quotes
        pieces = [parse_piece(start, len(text))]
    return [np.concatenate(parts) for parts in zip(*pieces)]


def _cuts(text: bytes, start: int, size: int) -> list[int]:
    """Offsets from `start` to the end, about `size` apart, at which lines begin."""
    after_breaks = (text.find(b"\n", k) + 1 for k in range(start + size, len(text), size))
    return [start, *sorted({*after_breaks, len(text)} - {0})]


def as_bytes(cells: Array) -> Array:
    """A view of short cells, with a row of bytes for each."""
    return cells.view(np.uint8).reshape(-1, cells.itemsize)


def strings(cells: Array) -> list[str]:
    """The stripped text of each cell."""
    texts = cells.tolist()
    if cells.dtype != object:
        texts = map(bytes.decode, texts)
    return [*map(str.strip, texts)]


def stack(columns: list[Array], axis: int) -> Array:
    """All the cells in one line: column after column for axis 0, and row after row for 1."""
    if any(column.dtype == object for column in columns):
        columns = [np.array(strings(column), object) for column in columns]
    return np.stack(columns, axis).ravel()


def factorize(cells: Array) -> tuple[Array, Array]:
    """A code for each cell, and the stripped text of each code, in the order of appearance."""
    if cells.dtype == object:
        codes, distinct = pandas().factorize(cells)
        texts = distinct.tolist()
    else:
        codes = codes_of(cells, 1)
        distinct = np.empty(codes.max() + 1, cells.dtype)
        distinct[codes] = cells
        texts = [*map(bytes.decode, distinct.tolist())]
    stripped = [*map(str.strip, texts)]
    if stripped == texts:
        return codes, np.array(texts, object)
    merged, distinct = pandas().factorize(np.array(stripped, object))
    return merged[codes], distinct


def codes_of(cells: Array, expected: int) -> Array:
    """Equal for equal bytes, and counting from 0 in the order of appearance.

    Hashing is quickest if there are about as many codes as `expected`.
    """
    first, *others = as_bytes(cells).view(np.uint64).T
    factorize = partial(pandas().factorize, size_hint=expected)
    codes, _ = factorize(first)
    for word in others:
        if word.any():
            more, seen = factorize(word)
            codes, _ = factorize(codes * len(seen) + more)
    return codes


def factorize_forms(cells: Array) -> tuple[Array, Array]:
    """As `factorize`, but cells may share a code if they differ only in their digits.

    A million numbers have a few dozen forms, such as -0.000, and so are soon told from words.
    """
    if cells.dtype == object:
        return factorize(cells)
    data = as_bytes(cells)
    digits = data - ord("0")  # unsigned, so lower codes wrap around
    digits *= digits < 10
    return factorize((data - digits).view(cells.dtype).ravel())


def find_verbatim(cells: Array, names: list[str]) -> Array:
    """The place in `names` of each cell that has the very same bytes, and −1 for any other.

    It may miss some, and finds none if the cells are strings.
    """
    places = np.full(len(cells), -1)
    if cells.dtype == object:
        return places
    # A name that is cut to fit has no padding, and so equals no cell.
    try:
        encoded = np.array(names, cells.dtype)
    except UnicodeEncodeError:  # NumPy encodes only ASCII
        encoded = np.array([name.encode(errors="surrogatepass") for name in names], cells.dtype)
    if np.array_equal(as_bytes(encoded), as_bytes(cells)):
        places = np.arange(len(cells))
    else:
        codes = codes_of(np.concatenate([encoded, cells]), len(names))
        of_names, of_cells = np.split(codes, [len(names)])
        if np.array_equal(of_names, np.arange(len(names))):  # no two names have the same code
            places = np.where(of_cells < len(names), of_cells, -1)
    places[as_bytes(cells)[:, 0] == ord("'")] = -1  # it may only guard against a formula
    return places


def is_blank(cells: Array) -> Array:
    if cells.dtype == float:
        return np.isnan(cells)
    blank = np.ones(len(cells), bool)
    if cells.dtype != object:
        blank = as_bytes(cells)[:, 0].view(np.int8) <= SPACE  # or negative, if it is not ASCII
    if blank.any():
        codes, texts = factorize(cells[blank])
        blank[blank] = (texts == "")[codes]
    return blank
