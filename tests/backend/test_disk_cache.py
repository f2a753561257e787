"""A damaged file in Numba's cache is compiled again and replaced."""

import os

import numba
import pytest

from graphspec._backend.cpu.jit import compile_kernel

CONSTANT = 0x1122334455667788


def load(variant="only", constant=CONSTANT):
    """Checks a kernel as a new process would get it. Gives whether it came from the disk."""

    def add(x):
        return x + constant

    compiled = compile_kernel(add, (numba.int64,), variant)
    assert compiled(1) == constant + 1
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert not load()
    return tmp_path


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[::-1],
        lambda content: flip(content, len(content) // 2),
    ],
)
def test_a_damaged_file_is_mended(cache, suffix, damage):
    (file,) = cache.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert not load()
    assert load()


def test_machine_code_that_would_load_and_be_wrong(cache):
    (file,) = cache.rglob("*.nbc")
    content = file.read_bytes()
    file.write_bytes(content.replace(CONSTANT.to_bytes(8, "little"), bytes(8)))
    load()
    assert load()


def test_another_kernels_file(cache):
    load("other", 5)
    next(cache.rglob("*other*.nbc")).replace(next(cache.rglob("*only*.nbc")))
    assert not load()


def test_a_new_index_does_not_adopt_old_code(cache):
    (index,), (code,) = cache.rglob("*.nbi"), cache.rglob("*.nbc")
    old = code.read_bytes()
    index.write_bytes(b"")
    load(constant=5)
    code.write_bytes(old)  # as if the process had died between its two files
    assert not load(constant=5)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damage_that_cannot_be_mended(cache, monkeypatch, suffix):
    def refuse(*_):
        raise PermissionError

    (file,) = cache.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    monkeypatch.setattr(os, "replace", refuse)
    assert not load()
    file.unlink()
    file.mkdir()
    assert not load()
