"""No damaged or stale file in Numba's cache is run, and no change in Numba breaks a call."""

import gc
import os
import re
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest
from numba.core import caching

from graphspec import _progress
from graphspec._backend.cpu import disk_cache
from graphspec._backend.cpu.jit import compile_kernel, once

from ..oracles import ROOT, run_python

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


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_person_is_told_of_compiling_and_only_once(cache, capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    _progress.say_once.cache_clear()
    assert load()
    assert not capsys.readouterr().err
    assert not load("second")
    assert not load("third")
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("compiling")) == ("", int(is_terminal))


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_compiling_leaves_the_garbage_collector_as_it_was(cache, switch):
    switch()
    try:
        load("other")
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()


def test_threads_that_race_make_a_kernel_once():
    made, start = [], threading.Barrier(4)

    @once
    def make(variant):
        time.sleep(0.01)  # so that the others arrive meanwhile
        made.append(variant)

    def ask(_):
        start.wait()
        make("only")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))
    assert made == ["only"]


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


def spoil(cache):
    """Leave machine code that an unchecked cache would load, and that gives a wrong sum."""
    for file in cache.rglob("*.nbc"):
        file.write_bytes(file.read_bytes().replace(CONSTANT.to_bytes(8, "little"), bytes(8)))


def change_numba(monkeypatch, old, new):
    """Give Numba the cache classes that it would have after this edit of their source."""
    source = Path(caching.__file__).read_text("utf-8")
    changed = re.sub(old, new, source)
    assert changed != source
    names = {"__name__": caching.__name__}
    exec(changed, names)
    monkeypatch.setattr(numba.core.dispatcher, "FunctionCache", names["FunctionCache"])


def with_another_argument(found):
    return found[0] + (", extra" if found[0].startswith("def") else "None, ")


METHODS = "_load_index", "_load_data", "_data_path", "_open_for_write"
CHANGES = {
    **{
        f"{name} is renamed": (rf"\b{name}\b", f"{name}_2")
        for name in ("_cache_file", "_index_path", *METHODS)
    },
    **{
        f"{name} has another argument": (
            rf"def {name}\(self|(self|_file)\.{name}\(",
            with_another_argument,
        )
        for name in ("load", "save", *METHODS)
    },
    "load is renamed": (r"(def |_file\.)load\(", r"\1fetch("),
    "save is renamed": (r"(def |_file\.)save\(", r"\1store("),
    "the class is renamed": ("IndexDataCacheFile", "Files"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_numba_costs_at_most_the_cache(cache, monkeypatch, change):
    change_numba(monkeypatch, *CHANGES[change])
    for _ in range(3):  # with the files of the Numba before, and then with its own
        spoil(cache)
        assert not load()


def test_a_cache_that_goes_round_the_checks_is_not_used(cache, monkeypatch):
    class Elsewhere(caching.FunctionCache):
        _cache_file = property(lambda self: self._files, lambda self, new: self._keep(new))

        def _keep(self, files):
            vars(self).setdefault("_files", files)

    monkeypatch.setattr(numba.core.dispatcher, "FunctionCache", Elsewhere)
    assert not load("new")
    spoil(cache)
    assert not load("new")


def test_importing_needs_none_of_numbas_cache_classes():
    script = """
import numba.core.caching
del numba.core.caching.IndexDataCacheFile
from graphspec._backend.cpu.jit import compile_kernel
print(compile_kernel(lambda x: x + 1, (numba.int64,))(1))
"""
    assert run_python(script) == "2"


def test_a_fault_in_a_kernel_is_still_raised(cache):
    with pytest.raises(numba.TypingError):
        compile_kernel(lambda x: x.missing, (numba.int64,))


@pytest.mark.parametrize(
    ("kernels", "edited", "is_stale"),
    [
        ("_solvers/factor/elimination.py", "_solvers/factor/elimination.py", True),
        ("_solvers/factor/elimination.py", "_solvers/factor/substitution.py", True),  # WIDTH
        ("_solvers/factor/elimination.py", "_backend/cpu/intrinsics.py", True),
        ("_solvers/factor/substitution.py", "_backend/machine.py", True),
        ("_backend/cpu/sweep.py", "_backend/cpu/slices.py", True),  # by way of rows.py
        ("_backend/cpu/sweep.py", "_backend/cpu/jit.py", True),
        ("_backend/cpu/sweep.py", "_solvers/factor/elimination.py", False),
    ],
)
def test_an_edit_reaches_the_kernels_that_can_see_it(tmp_path, kernels, edited, is_stale):
    copy = tmp_path / "graphspec"
    shutil.copytree(ROOT / "graphspec", copy, ignore=shutil.ignore_patterns("__pycache__"))
    with (copy / edited).open("a") as file:
        file.write("# edited\n")
    os.utime(copy / edited, (0, 0))  # before this process began
    before, after = (disk_cache.fingerprint(root / kernels) for root in (ROOT / "graphspec", copy))
    assert (before != after) == is_stale


def test_a_new_fingerprint_compiles_again(cache, monkeypatch):
    assert load()
    monkeypatch.setattr(disk_cache, "fingerprint", lambda file: 1)
    assert not load()


def test_nothing_is_saved_for_a_file_that_was_edited_under_the_process(tmp_path):
    (file := tmp_path / "kernels.py").touch()
    os.utime(file, (time.time(),) * 2)
    with pytest.raises(RuntimeError, match="edited"):
        disk_cache.fingerprint(file)
