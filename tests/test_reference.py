"""Every public name has a page, real types, described parameters and an example that runs alone."""

import doctest
import importlib
import inspect
import re
import sys

import pytest

from .oracles import ROOT

MODULES = ["", "datasets", "graphs", "io", "nn", "plot", "responses", "sklearn", "testing", "torch"]
NEEDS = {"sklearn": "sklearn", "torch": "torch"}
FREE = {"saved: ", "style: ", "params: "}  # these really take anything


def public(module):
    """Each name with its object, and the methods of classes that we wrote."""
    package = importlib.import_module(f"graphspec.{module}".rstrip("."))
    for name in package.__all__:
        if callable(value := getattr(package, name)):
            yield name, value
        if inspect.isclass(value):
            for method, function in inspect.getmembers(value, inspect.isroutine):
                ours = (getattr(function, "__module__", "") or "").startswith("graphspec")
                hidden = method[0] == "_" or ":meta private:" in (inspect.getdoc(function) or "")
                if ours and not hidden:
                    yield f"{name}.{method}", getattr(function, "__func__", function)


def faults(module):
    from numpydoc.docscrape import NumpyDocString

    listed = (ROOT / "docs" / "reference.rst").read_text("utf-8").split()
    for name, value in public(module):
        # For a class, `inspect.getdoc` would settle for its base's text.
        text = inspect.cleandoc(value.__doc__ or "") if "." not in name else inspect.getdoc(value)
        sections = NumpyDocString(text)
        if not sections["Examples"]:
            yield f"{name} has no example"
        if "." not in name and f"{module}.{name}".lstrip(".") not in listed:
            yield f"{name} is not in the reference"
        is_record = inspect.isclass(value) and issubclass(value, tuple)
        entries = sections["Attributes" if is_record else "Parameters"]
        described = {n.strip("* ") for e in entries if e.desc for n in e.name.split(",")}
        if name in ("ConvergenceError", "Layer", "Power"):  # users do not construct these
            continue
        signature = inspect.signature(value)
        for parameter in signature.parameters.values():
            if parameter.name not in {*described, "self", "cls"}:
                yield f"{name} does not describe {parameter.name}"
        if "graphspec._" in str(signature):
            yield f"{name} shows a private module"
        if vague := re.findall(r"(\w+: |-> )'?(?:Any|Array)\b", str(signature)):
            yield from (f"{name} has no type for {v}" for v in {*vague} - FREE if not is_record)


def failed_examples(module):
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    for text, name in {value.__doc__ or "": name for name, value in public(module)}.items():
        runner.run(parser.get_doctest(text, {"__name__": "example"}, name, None, None))
    assert runner.tries
    return runner.failures


@pytest.mark.parametrize("module", MODULES)
def test_reference(module):
    pytest.importorskip(NEEDS.get(module, "numpydoc"))
    pytest.importorskip("matplotlib").use("agg")
    assert [*faults(module)] == []
    assert failed_examples(module) == 0


def test_reference_of_the_distributed_module(mpiexec):
    mpiexec(1, "-m", __name__)


def test_the_version_is_in_the_changelog():
    import graphspec

    assert f"## {graphspec.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


if __name__ == "__main__":
    sys.exit("\n".join(faults("distributed")) or failed_examples("distributed"))
