"""Runs of binary records, whose fields are numbers or counted lists of numbers."""

import struct
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array
from ..source import FileError
from .polygons import runs


class Field(NamedTuple):
    name: str
    item: np.dtype[Any]
    length: np.dtype[Any] | None = None  # the type of a list's count


class Records:
    """`count` records from the offset `start` to the offset `end`. `what` names them."""

    def __init__(self, data: bytes, start: int, count: int, fields: list[Field], what: str) -> None:
        self._data, self._fields = data, fields
        self._cut_short = FileError(
            f"it is cut short or damaged: its header claims {count:,} {what}, and they do not fit"
        )
        least = sum((field.length or field.item).itemsize for field in fields)
        if count * least > len(data) - start:
            raise self._cut_short
        count = count if fields else 0
        # Most files have records of one size, which the first shows.
        size = int(self._walk(start, min(count, 1))[-1]) - start
        bounds = start + size * np.arange(count + 1)
        if bounds[-1] > len(data) or not self._are_alike(bounds[:-1]):
            bounds = self._walk(start, count)
        self._starts, self.end = bounds[:-1], int(bounds[-1])

    def __len__(self) -> int:
        return len(self._starts)

    def read(self, name: str) -> tuple[Array, Array]:
        """A field's numbers in all the records, and for a list how many each record has."""
        offsets = self._starts
        for field in self._fields:
            sizes = 1
            if field.length:
                sizes = self._at(offsets, field.length).astype(np.int64)
                offsets = offsets + field.length.itemsize
            if field.name == name:
                places = runs(offsets, sizes, field.item.itemsize) if field.length else offsets
                return self._at(places, field.item), sizes
            offsets = offsets + sizes * field.item.itemsize
        raise FileError(f"it has no property {name!r} where one is needed")

    def _at(self, offsets: Array, dtype: np.dtype[Any]) -> Array:
        count = max(0, len(self._data) - dtype.itemsize + 1)
        return np.ndarray(count, dtype, self._data, strides=(1,))[offsets]

    def _are_alike(self, offsets: Array) -> bool:
        """Whether each list is as long in every record as in the first."""
        for field in self._fields if len(offsets) else ():
            size = field.item.itemsize
            if field.length:
                lengths = self._at(offsets, field.length)
                if (lengths != lengths[0]).any():
                    return False
                size = field.length.itemsize + size * int(lengths[0])
            offsets = offsets + size
        return True

    def _walk(self, offset: int, count: int) -> Array:
        """Where each record begins, and where the last ends."""
        steps, fixed = [], 0  # for each list: the bytes before it, how to read it, and its sizes
        for field in self._fields:
            if field.length:
                unpack = struct.Struct(field.length.str[0].replace("|", "<") + field.length.char)
                steps.append((fixed, unpack.unpack_from, unpack.size, field.item.itemsize))
                fixed = 0
            else:
                fixed += field.item.itemsize
        bounds, data = [offset], self._data
        try:
            for _ in range(count):
                for before, read_length, head, item in steps:
                    (length,) = read_length(data, offset + before)
                    if not 0 <= length == int(length):
                        raise self._cut_short
                    offset += before + head + item * int(length)
                offset += fixed
                bounds.append(offset)
        except (struct.error, OverflowError):
            raise self._cut_short from None
        if offset > len(data):
            raise self._cut_short
        return np.array(bounds)
