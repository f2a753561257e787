"""Every variant compiles for real GPUs. NVRTC needs no driver."""

import re

import pytest

# At collection, before the stand-in takes CuPy's place.
nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="needs CuPy")


@pytest.fixture
def compile_for(cupy):
    from graphspec._backend.cuda.launcher import VARIANTS

    try:
        nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        pytest.skip(f"needs NVRTC: {error}")

    def report(source, architecture):
        program = nvrtc.createProgram(source, "kernels.cu", [], [])
        for name in VARIANTS:
            nvrtc.addNameExpression(program, name)
        options = [f"-arch=sm_{architecture}", "--std=c++17", "-ftz=true", "--ptxas-options=-v"]
        nvrtc.compileProgram(
            program, [*options, "--no-cache"] if nvrtc.getVersion() >= (12, 9) else options
        )
        usage = r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
        found = re.findall(usage, nvrtc.getProgramLog(program))
        assert len(found) == len(VARIANTS)
        return sum(int(size) for sizes in found for size in sizes)

    return report


@pytest.mark.parametrize("architecture", [80, 90])
def test_no_variant_spills(compile_for, architecture):
    from graphspec._backend.cuda.launcher import SOURCE

    assert compile_for(SOURCE, architecture) == 0


def test_tuning_stage_compiles(compile_for):
    from benchmarks.gpu_tuning import changed_source
    from graphspec._backend.cuda.launcher import SOURCE

    assert compile_for(changed_source(SOURCE, "streaming loads"), 90) == 0  # only a card runs these


def test_planted_bugs_are_caught(compile_for):
    from graphspec._backend.cuda.launcher import SOURCE

    with pytest.raises(RuntimeError, match="COMPILATION"):
        compile_for(SOURCE.replace("__syncthreads", "__syncthread"), 80)
    in_memory = "T sum[V] = {}; T spilt[99] = {}; spilt[rows] = a; sum[0] = spilt[width];"
    assert compile_for(SOURCE.replace("T sum[V] = {};", in_memory), 80) > 0
