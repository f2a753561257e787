"""What `on_gpu` measures: the CPU against the GPU, and the GPU against its peers."""

import functools
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import graphspec as gs
from graphspec._backend import Step
from graphspec.cli import bench, jobs

from . import data, gpu_tuning, peers
from .filters import DEGREE, RESPONSE
from .harness import best_times, output_folder, require_agreement
from .supervisor import Unavailable

GRAPHS = {
    "Grid": lambda n: data.grid(math.isqrt(n)),
    "kNN": data.nearest_neighbours,
    "Power law": data.power_law,
    "Florida": lambda n: sp.block_diag([data.roads("FLA")] * -(-n // 10**6), "csr")[:n, :n],
}


def find_cupy(rehearse=False):
    if rehearse:
        from tests import devices

        return devices.cupy()
    try:
        gs.laplacian([[0]], device="cuda")
    except RuntimeError:
        return None
    import cupy

    return cupy


class Problem:
    """A graph, and all that is built from it. Each part is built once, when first needed."""

    def __init__(self, A):
        self.A, self._operators, self._peers = A, {}, {}
        self.base = np.random.default_rng(0).standard_normal((A.shape[0], 1), np.float32)

    def operator(self, device):
        if device not in self._operators:
            self._operators[device] = gs.laplacian(self.A, "normalized", device=device)
        return self._operators[device]

    def filter(self, device):
        return gs.ChebyshevFilter(RESPONSE, self.operator(device), degree=DEGREE)

    def signal(self, upload, columns):
        """Drawing a billion numbers would take longer than filtering them."""
        return upload(self.base) + upload(np.linspace(1, 0, columns, dtype=np.float32))

    @functools.cached_property
    def reference(self):
        """By SciPy alone: the filter on the base signal and on ones, which give every column."""
        H, x = self.filter("cuda"), np.hstack([self.base, np.ones_like(self.base)])
        return peers.shifted_scipy_loop(self.shifted, H.coefficients, x)()

    @functools.cached_property
    def stepped(self):
        """(L − 2I) times the first column."""
        first = self.base[:, 0] + 1
        return self.operator("cuda").tocsr() @ first - 2 * first

    @functools.cached_property
    def shifted(self):
        return peers.doubled_shifted(self.operator("cuda"), self.filter("cuda").interval, "f4")

    def peer(self, name):
        if name not in self._peers:
            self._peers[name] = peers.GPU_PEERS[name](self.shifted)
        return self._peers[name]

    def require_right(self, name, y, download):
        for column, offset in {-1: 0, 0: 1}.items() if y.shape[1] > 1 else [(0, 1)]:
            require_agreement(name, download(y[:, column]), self.reference @ [1, offset], 1e-4)


class Bench:
    """Each public method is a cell, and returns columns for its row. Times are in milliseconds."""

    def __init__(self, scratch, repeats, rehearse):
        self.scratch, self.repeats, self.rehearse = Path(scratch), repeats, rehearse
        self.cupy, self._problems = find_cupy(rehearse), {}

    def recover(self):
        """Free what the last cell held. False if it has left the card unusable in this process."""
        try:
            if self.cupy:
                self._wait()
                self.cupy.get_default_memory_pool().free_all_blocks()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()
        except RuntimeError:
            return False
        return True

    def machine(self):
        cupy = self.cupy
        if not cupy:
            raise Unavailable("there is no GPU")
        if hasattr(cupy, "stand_in"):
            return {"GPU": "the stand-in, whose times mean nothing"}
        name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        return {"GPU": name, "CuPy": cupy.__version__}

    def bandwidth(self, nodes):
        source, target = self._gpu().ones((2, 64 * nodes), np.float32)
        copy = self._time(lambda: self.cupy.copyto(target, source))
        return {"copy GB/s": 2e-6 * source.nbytes / copy}

    def tests(self, selection, tool=None):
        """Pytest, perhaps under compute-sanitizer. Its output is added to checks.log."""
        self._gpu()
        command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", *selection]
        environment = dict(os.environ)
        if tool:
            if not shutil.which("compute-sanitizer"):
                raise Unavailable("compute-sanitizer is not installed")
            command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *command]
            environment["GRAPHSPEC_NO_POOL"] = "1"
        with open(output_folder() / "checks.log", "a") as log:
            if subprocess.run(command, stdout=log, stderr=log, env=environment).returncode:
                raise AssertionError("see checks.log")
        return {"result": "passed"}

    def gpu(self, graph, columns):
        """As first calls run, in the caller's order, and as later ones do, in a locality order."""
        cupy, problem, row = self._gpu(), self._problem(graph), {}
        H, x = problem.filter("cuda"), problem.signal(cupy.asarray, columns)
        matrix = problem.operator("cuda").matrix
        for name, work in ("GPU, first calls", -1e18), ("GPU", 1e18):
            matrix.work_so_far = work
            problem.require_right(name, H @ x, cupy.asnumpy)
            row[name] = self._time(lambda: H @ x)
        moved = DEGREE * (8 * matrix.entries + 4 * len(x) + 4 * x.nbytes)
        return row | {"GB/s": 1e-6 * moved / row["GPU"]}

    def peer(self, graph, columns, name):
        self._gpu()
        problem = self._problem(graph)
        peer = problem.peer(name)
        run = peer.loop(problem.filter("cuda").coefficients, problem.signal(peer.upload, columns))
        problem.require_right(name, run(), peer.download)
        return {name: self._time(run)}

    def from_host(self, graph, columns, device):
        problem = self._problem(graph, device)
        H, x = problem.filter(device), problem.signal(np.asarray, columns)
        if self.cupy:
            problem.require_right(device, H @ x, np.asarray)
        return {"CPU" if device == "cpu" else "with transfers": self._time(lambda: H @ x)}

    def threads(self, graph, columns):
        problem, most, row = self._problem(graph), gs.get_num_threads(), {}
        H, x = problem.filter("cpu"), problem.signal(np.asarray, columns)
        try:
            for count in sorted({min(2**k, most) for k in range(most.bit_length() + 1)}):
                gs.set_num_threads(count)
                row[f"on {count}"] = self._time(lambda: H @ x)
        finally:
            gs.set_num_threads(None)
        return row

    def ordering(self, graph):
        """What the library's estimate of a locality order's cost should be."""
        self._gpu()
        from graphspec._backend.cuda.engine import CudaEngine

        matrix, start = self._problem(graph).operator("cuda").matrix, time.perf_counter()
        CudaEngine(matrix, reorder=True)
        return {"ns an entry": 1e9 * (time.perf_counter() - start) / matrix.entries}

    def tuning(self, graphs, widths, change):
        """One step of Clenshaw's recurrence, with a change to the kernel or its launch."""
        cupy, row = self._gpu(), {}
        from graphspec._backend.cuda.launcher import Launcher

        with gpu_tuning.changed(cupy, change):
            for graph in graphs:
                problem = self._problem(graph)
                engine = problem.operator("cuda").matrix.engine(1, 10**12)
                launch = Launcher(engine.pattern, len(problem.base))
                for columns in widths:
                    signal = problem.signal(cupy.asarray, columns)
                    x, z, out = (engine.enter(signal * k, np.float32) for k in (1, 2, 3))
                    step = Step(out, x, z, 1.0, 0.0, -1.0, 0.5)
                    run = functools.partial(launch, *engine.values[4], step)
                    run()
                    result = engine.leave(out)[:, 0].get()
                    require_agreement(change, result, problem.stepped, 1e-4)
                    row[f"{graph[0]} {columns}"] = self._time(run, calls=1 if self.rehearse else 10)
        return row

    def feature(self, graph, name):
        """One job of `graphspec bench --all`."""
        A, devices = self._problem(graph).A, ["cpu", "cuda"] if self.cupy else ["cpu"]
        found = bench.compare(name, {each: jobs.Scene(A, each) for each in devices}, self.repeats)
        row = {}
        for device in devices:
            if "work" not in found[device]:
                raise AssertionError(f"on {device}, {found[device]['plan']}")
            row[bench.NAMES[device]] = 1e3 * found[device]["work"]
        if not found.get("agree", True):
            raise AssertionError("the devices disagree")
        return row | {"plan": found[devices[-1]]["plan"]}

    def _gpu(self):
        if not self.cupy:
            raise Unavailable("there is no GPU")
        return self.cupy

    def _problem(self, graph, device="cpu"):
        """`graph` is a name and a size. It is also kept on disk, for a process that takes over."""
        if device == "cuda":
            self._gpu()
        if graph not in self._problems:
            file = self.scratch / "{} {}.npz".format(*graph)
            if not file.exists():
                sp.save_npz(self.scratch / "draft.npz", GRAPHS[graph[0]](graph[1]), False)
                (self.scratch / "draft.npz").rename(file)
            self._problems[graph] = Problem(sp.load_npz(file))
        return self._problems[graph]

    def _wait(self):
        if self.cupy:
            self.cupy.cuda.runtime.deviceSynchronize()  # PyTorch's work too

    def _time(self, run, calls=1, repeats=None):
        """The best time of a call after a warm-up, until the device has finished."""

        def finished():
            for _ in range(calls):
                run()
            self._wait()

        return 1e3 * best_times({"": finished}, 1 + (repeats or self.repeats), 0)[""] / calls
