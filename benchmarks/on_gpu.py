"""All that needs a GPU, within eight minutes: the tests, the sanitizer, then the benchmark."""

import shutil
import subprocess
import sys
import time

from .gpu import find_cupy
from .harness import save

LIMIT = 470


def main():
    started, outcomes = time.monotonic(), {}

    def left():
        return LIMIT - (time.monotonic() - started)

    def stage(name, command, seconds):
        try:
            status = subprocess.run(command, timeout=seconds).returncode
            outcomes[name] = "failed" if status else "passed"
        except subprocess.TimeoutExpired:
            outcomes[name] = "out of time"
        save("on_gpu", outcomes)

    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    has_gpu = find_cupy() is not None
    stage("tests", [*pytest, "-k", "cuda"], 150)
    if has_gpu and shutil.which("compute-sanitizer"):
        for tool in "memcheck", "racecheck":
            sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
            stage(tool, [*sanitizer, *pytest, "tests/cuda/test_kernel.py::test_step"], 40)
    else:
        print("No GPU or no compute-sanitizer, so that stage is left out.")
    benchmark = [sys.executable, "-m", "benchmarks.gpu", "--seconds", str(left() - 60)]
    stage("benchmark", benchmark, left())
    print(outcomes)
    return any(outcome != "passed" for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
