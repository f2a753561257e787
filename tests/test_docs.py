"""Every code block in the README and the manual runs, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .oracles import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if "{include}" not in page.read_text("utf-8")]
BLOCKS = [
    pytest.param(language, code, id=f"{page.name}-{k}")
    for page in PAGES
    for k, (language, code) in enumerate(
        re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
]


@pytest.mark.parametrize(("language", "code"), BLOCKS)
def test_code_block(request, tmp_path, monkeypatch, language, code):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("matplotlib").use("agg")
    if "# needs: cuda" in code:
        request.getfixturevalue("cupy")
    for package in re.findall("# needs: (torch|sklearn)", code):
        pytest.importorskip(package)
    if "# needs: mpi" in code:
        Path("job.py").write_text(code, "utf-8")
        request.getfixturevalue("mpiexec")(2, "job.py")
    elif language == "python":
        exec(code, {"__name__": "example"})
    elif code.startswith("make"):  # `make test` cannot run itself, so only check its recipes
        subprocess.run(["sh", "-ec", code.replace("make", "make -n")], cwd=ROOT, check=True)
    else:
        assert language == "sh"
        define = f'graphspec() {{ "{sys.executable}" -m graphspec "$@"; }}\n'
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run([shutil.which("sh"), "-ec", define + code], env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / target).exists()
