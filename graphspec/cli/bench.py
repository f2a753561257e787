"""`graphspec bench`: the same jobs on the CPU and on a GPU, with their answers compared."""

import json
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import __version__, graphs
from .._backend import Array, choose_backend, from_gpu, get_num_threads
from .._errors import ConvergenceError, integer
from .._files import atomic_writer
from .._planning import Plan
from . import files, jobs

NAMES = {"cpu": "CPU", "cuda": "GPU"}
ENOUGH = 2.0  # seconds: a job that has run for so long is not repeated any further


class Timing(NamedTuple):
    """Of one job on one device, in seconds."""

    work: float  # the best run
    first: float  # what setting up and the first run took beyond that, mostly to compile
    transfers: float  # of its signal to the device and back, which `work` leaves out
    plan: str
    answer: Array
    allowed: float  # the distance from another device's answer


def measure(job: Callable[[jobs.Scene], jobs.Work], scene: jobs.Scene, repeats: int) -> Timing:
    def timed(call: Callable[[], Any]) -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        if scene.xp is not np:
            scene.xp.cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start, result

    setting_up, work = timed(lambda: job(scene))
    first, result = timed(work.run)
    runs = [timed(work.run)[0]]
    while len(runs) < repeats and sum(runs) < ENOUGH:
        runs.append(timed(work.run)[0])

    def transfer() -> None:
        for array in work.moved:
            scene.xp.asarray(from_gpu(array))

    best, answer = min(runs), np.asarray(work.answer(result))
    size = np.linalg.norm(answer if work.size is None else from_gpu(work.size))
    transfers = min(timed(transfer)[0] for _ in range(2)) if scene.xp is not np else 0.0
    extra = setting_up + max(0.0, first - best)
    plan = _in_one_line(work.plan(result))
    return Timing(best / work.units, extra, transfers, plan, answer, work.tol * float(size))


def _in_one_line(plan: Plan | None) -> str:
    if plan is None:
        return ""
    detail = f" ({plan.detail})" if plan.detail else ""
    return " > ".join([plan.method + detail, *map(_in_one_line, plan.parts)])


def compare(name: str, scenes: dict[str, jobs.Scene], repeats: int) -> dict[str, Any]:
    """One job's row. A device that refuses the job gives its reason in the place of a plan."""
    row: dict[str, Any] = {"job": name}
    timings = {}
    for device, scene in scenes.items():
        try:
            timings[device] = timing = measure(jobs.EVERY[name], scene, repeats)
        except (ValueError, ConvergenceError, MemoryError) as error:
            row[device] = {"plan": "refused: " + " ".join(str(error).split())}
            continue
        row[device] = {key: getattr(timing, key) for key in ("work", "first", "transfers", "plan")}
    if len(timings) == 2:
        cpu, gpu = timings.values()
        row["agree"] = bool(np.linalg.norm(cpu.answer - gpu.answer) <= cpu.allowed)
        row["speedup"] = cpu.work / gpu.work
    return row


def run_bench(arguments: Namespace) -> None:
    repeats = integer("--repeats", arguments.repeats, 1)
    A = _graph(arguments)
    devices, about_gpu = _devices()
    about = {"version": __version__, "nodes": A.shape[0], "entries": A.nnz}
    about |= {"threads": get_num_threads(), "gpu": about_gpu}
    print(f"{A.shape[0]:,} nodes and {A.nnz:,} entries, on {get_num_threads()} CPU threads")
    print(f"GPU: {about_gpu}\n", flush=True)

    scenes = {device: jobs.Scene(A, device) for device in devices}
    rows = [compare(name, scenes, repeats) for name in (jobs.EVERY if arguments.all else jobs.MAIN)]
    print(_table(rows, devices))
    if arguments.json:
        with atomic_writer(arguments.json) as file:
            file.write(json.dumps(about | {"seconds": rows}, indent=1).encode())
    if arguments.plot:
        _plot(arguments.plot, rows, devices)
    if differing := [row["job"] for row in rows if not row.get("agree", True)]:
        raise RuntimeError(
            f"the devices disagree on {', '.join(differing)}. This is a fault in graphspec or in "
            "the GPU's libraries. Please report it, with the table"
        )


def _graph(arguments: Namespace) -> Any:
    if arguments.graph:
        return files.read_graph(arguments).A
    files.check_outputs(arguments)
    points = np.random.default_rng(0).random((integer("--nodes", arguments.nodes, 10), 2))
    return graphs.knn(points, k=8)


def _devices() -> tuple[list[str], str]:
    """And the GPU's name, or why there is none."""
    try:
        runtime = choose_backend("cuda").xp.cuda.runtime
    except RuntimeError as error:
        return ["cpu"], f"none, so only the CPU is timed. {error}"
    return ["cpu", "cuda"], runtime.getDeviceProperties(runtime.getDevice())["name"].decode()


def _table(rows: list[dict[str, Any]], devices: list[str]) -> str:
    def milliseconds(device: str, key: str) -> list[str]:
        times = (1e3 * row[device][key] if key in row[device] else None for row in rows)
        return ["" if t is None else f"{t:,.0f}" if t >= 100 else f"{t:.3g}" for t in times]

    numbers = {}
    for device in devices:
        numbers[f"{NAMES[device]} ms"] = milliseconds(device, "work")
        numbers[f"{NAMES[device]} once"] = milliseconds(device, "first")
    notes = ['"once" is the further time of preparing and of the first call, which compiles.']
    if "cuda" in devices:
        numbers["transfers"] = milliseconds("cuda", "transfers")
        numbers["speed-up"] = [f"{row['speedup']:.3g}" if "speedup" in row else "" for row in rows]
        numbers["agree"] = [{True: "yes", False: "NO", None: ""}[row.get("agree")] for row in rows]
        notes.append(
            '"transfers" is the further time for a signal that starts and ends on the host.'
        )

    columns = [_padded("job", [row["job"] for row in rows], str.ljust)]
    columns += [_padded(name, cells, str.rjust) for name, cells in numbers.items()]
    for device in devices:
        plans = [row[device]["plan"] for row in rows]
        columns.append(_padded(f"{NAMES[device]} plan", plans, str.ljust))
    return "\n".join([*("  ".join(line).rstrip() for line in zip(*columns)), "", *notes])


def _padded(heading: str, cells: list[str], pad: Callable[[str, int], str]) -> list[str]:
    width = max(map(len, [heading, *cells]))
    return [pad(cell, width) for cell in (heading, *cells)]


def _plot(path: str, rows: list[dict[str, Any]], devices: list[str]) -> None:
    places = np.arange(len(rows))
    with files.picture(path, None) as (ax,):
        for device, marker in zip(devices, "os"):
            times = [1e3 * row[device].get("work", np.nan) for row in rows]
            ax.plot(times, places, marker, label=NAMES[device])
        ax.set_yticks(places, [row["job"] for row in rows])
        ax.set(xscale="log", xlabel="milliseconds")
        ax.invert_yaxis()
        ax.grid(alpha=0.3)
        ax.legend()
