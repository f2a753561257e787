"""A file's bytes and text, and the error that says where in it a problem lies."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Array
from .._files import PathLike, atomic_writer

# Limits on unpacking, so that a small file cannot fill the memory.
FREE_BYTES = 50_000_000
MAX_RATIO = 200
COMPRESSION: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SPREADSHEETS = ".xlsx", ".xls", ".ods"
# Binary files that are not read, with what opens each.
NOT_TEXT = {
    ".mat": "scipy.io.loadmat",
    ".h5ad": "anndata.read_h5ad",
    ".h5": "h5py",
    ".hdf5": "h5py",
    ".parquet": "pandas.read_parquet",
    ".feather": "pandas.read_feather",
    ".pkl": "pickle.load",
    ".pickle": "pickle.load",
    ".gpickle": "pickle.load",
    ".pt": "torch.load",
    ".rds": "R",
}


class FileError(ValueError):
    """A problem, with its line if it has one. `reading` adds the path."""

    def __init__(self, problem: str, line: int | None = None, path: PathLike = "") -> None:
        self.problem = problem
        self.line = line
        self.path = path

    def __str__(self) -> str:
        if self.line:
            return f"{self.path}, line {self.line}: {self.problem}"
        return f"{self.path}: {self.problem}"


def refuse(wrong: Any, lines: Any, problem: str) -> None:
    """Raise for the first row that is wrong, if any is."""
    if wrong.any():
        raise FileError(problem, int(lines[wrong.argmax()]))


@contextmanager
def blaming(problem: str) -> Iterator[None]:
    """For a library's reader, which may raise anything at all on a damaged file."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{problem} ({error})") from error


def suffix(path: PathLike) -> str:
    """The file's kind, under any compression."""
    path = Path(str(path).lower())
    return (path.with_suffix("") if path.suffix in (*COMPRESSION, ".zip") else path).suffix


def require_ratio(unpacked: int, packed: int, advice: str) -> None:
    if unpacked > FREE_BYTES + MAX_RATIO * packed:
        limit = f"{FREE_BYTES // 10**6} MB plus {MAX_RATIO} times its size"
        raise FileError(f"it unpacks to more than the limit of {limit}; if you trust it, {advice}")


@contextmanager
def reading(path: PathLike) -> Iterator[bytes]:
    """The file's bytes, unpacked according to its name. Errors in the block name the file."""
    try:
        yield _unpacked(path)
    except FileError as error:
        error.path = path
        raise
    except MemoryError:
        raise MemoryError(f"{path}: what it holds, or claims to, does not fit in memory") from None


@contextmanager
def writing(path: PathLike) -> Iterator[Any]:
    """A file that is packed according to its name, and appears whole or not at all."""
    ending = Path(path).suffix.lower()
    if ending == ".zip":
        raise ValueError(f"{path}: to compress it, end the name in {', '.join(COMPRESSION)}")
    pack = COMPRESSION.get(ending, lambda file, _: nullcontext(file))
    with atomic_writer(path) as file, pack(file, "wb") as packed:
        yield packed


def _unpacked(path: PathLike) -> bytes:
    ending = Path(path).suffix.lower()
    if suffix(path) in SPREADSHEETS:
        raise FileError("it is a spreadsheet; save it as CSV first")
    if suffix(path) in NOT_TEXT:
        raise FileError(
            "it is not text. What is read is text such as CSV, Matrix Market or GraphML, a graph "
            f"from scipy.sparse.save_npz, or a table as .npy. Open it with {NOT_TEXT[suffix(path)]}"
            ", and save what you need as one of those"
        )
    with open(path, "rb") as file, blaming("it is damaged or cut short"):
        if ending == ".zip":
            stream = _only_member(file)
        elif ending in COMPRESSION:
            stream = COMPRESSION[ending](file)
        else:
            return file.read()
        content = io.BytesIO()
        while content.write(stream.read(1 << 16)):  # in pieces, to stop as soon as it is too much
            require_ratio(content.tell(), file.tell(), "unpack it first")
    return content.getvalue()


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise FileError(f"it holds {len(names)} files; unpack the one to read")
    packed = file.seek(0, io.SEEK_END)
    require_ratio(archive.getinfo(names[0]).file_size, packed, "unpack it first")
    return archive.open(names[0])


def as_utf8(content: bytes, encoding: str, errors: str = "strict") -> bytes:
    """The text in UTF-8 with plain line breaks, which is what the parsers take."""
    if encoding == "utf-8" and content.isascii() and all(c not in content for c in b"\0\r\x1a"):
        return content
    advice = (
        "if it is an archive, unpack it, and if it is text, name its encoding with encoding= "
        "(--encoding), such as cp1252 or utf-16"
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, errors).read()
    except UnicodeError as error:
        raise FileError(f"it is not {encoding} text ({error}); {advice}") from None
    if "\0" in text:
        raise FileError(f"it holds zero bytes; {advice}")
    return text.removeprefix("\ufeff").rstrip("\x1a").encode()


def windows(text: bytes | memoryview) -> Iterator[Array]:
    """The bytes in pieces that stay in the cache, and overlap by two."""
    data = np.frombuffer(text, np.uint8)
    size = 1 << 18
    return (data[start : start + size + 2] for start in range(0, len(data), size))


def blank_comments(text: bytes, signs: bytes) -> tuple[bytes, dict[int, str]]:
    """The text with its comment lines left empty, and the comments by line."""
    pattern = re.compile(rb"(?m)^[ \t]*[%b].*" % signs)
    # Stopping after the last sign keeps this quick on millions of lines.
    last_sign = max(0, *map(text.rfind, signs))
    end = text.find(b"\n", last_sign)
    if end < 0:
        end = len(text)
    comments = {}
    line = 1
    counted_to = 0
    for match in pattern.finditer(text, 0, end):
        line += text.count(b"\n", counted_to, match.start())
        counted_to = match.start()
        comments[line] = match[0].decode().strip()
    if not comments:
        return text, comments
    return pattern.sub(b"", text[:end]) + text[end:], comments
