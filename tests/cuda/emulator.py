"""CuPy's RawModule, with the source built for the host by g++."""

import ctypes
import functools
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

backwards = False  # the order in which threads and blocks run
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]
_one_launch_at_a_time = threading.Lock()


@functools.cache
def build(code, names):
    exports = "".join(
        f'extern "C" const char* signature{k}() {{ return emulator::signature({name}); }}\n'
        f'extern "C" int launch{k}(int* s, void** a) {{ return emulator::launch({name}, s, a); }}\n'
        for k, name in enumerate(names)
    )
    header = Path(__file__).with_name("emulator.h")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        flags = [
            "-std=c++17",
            "-O1",
            "-fno-strict-aliasing",
            "-shared",
            "-fPIC",
            "-include",
            header,
        ]
        flags += SANITIZE if os.environ.get("GRAPHSPEC_SANITIZE") else []
        subprocess.run(
            ["g++", *flags, "-xc++", "-", "-o", library],
            input=code + exports,
            text=True,
            check=True,
            env={"PATH": os.environ["PATH"]},  # g++ itself must not preload the sanitizer
        )
        return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, name_expressions):
        self._names = tuple(name_expressions)
        self._library = build(code, self._names)

    def get_function(self, name):
        signature = self._library[f"signature{self._names.index(name)}"]
        signature.restype = ctypes.c_char_p
        run = self._library[f"launch{self._names.index(name)}"]
        parameters = signature().decode().split()

        def launch(grid, block, arguments):
            cells = [_pack(*pair) for pair in zip(parameters, arguments, strict=True)]
            across, down = (*grid, 1)[:2]
            assert (0 < across < 2**31, 0 < down < 2**16, block[0] % 32) == (True, True, 0)
            shape = (ctypes.c_int * 4)(across, down, block[0], backwards)
            with _one_launch_at_a_time:
                if run(shape, (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))):
                    raise RuntimeError("threads wait at a shuffle or barrier that others skip")

        return launch


def _pack(parameter, argument):
    """As CuPy packs an argument, but checked against the parameter's type."""
    if argument is None and parameter.startswith("*"):
        return ctypes.c_void_p()
    if (type(argument), parameter) in [(int, "i8"), (float, "f8")]:
        return ctypes.c_int64(argument) if parameter == "i8" else ctypes.c_double(argument)
    array = getattr(argument, "_host", None)
    if isinstance(array, np.ndarray) and parameter == "*" + array.dtype.str[1:]:
        assert array.flags.c_contiguous
        return ctypes.c_void_p(array.ctypes.data)
    raise TypeError(f"the kernel takes {parameter}, not {argument!r}")
