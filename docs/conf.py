"""Builds the site: `make docs`."""

import inspect
import re

from sphinx.util.nodes import make_refnode

import graphspec

project, release, copyright = "graphspec", graphspec.__version__, "the graphspec authors"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns, templates_path = ["examples", "sg_execution_times.rst"], ["_templates"]
default_role, myst_heading_anchors, smartquotes = "py:obj", 3, False

html_theme, html_title, html_show_sourcelink = "pydata_sphinx_theme", f"graphspec {release}", False
html_static_path, html_css_files = ["_static"], ["site.css"]
toc_object_entries_show_parents = "hide"
html_sidebars = {"index": [], "CHANGELOG": [], "performance": []}

autodoc_mock_imports, autodoc_typehints = ["mpi4py"], "none"
numpydoc_show_class_members = numpydoc_class_members_toctree = False
# These would share a file with their lower-case namesakes on macOS and Windows.
autosummary_filename_map = {
    f"graphspec.{name}": f"graphspec.{name}-class"
    for name in ("Operator", "Eigenbasis", "responses.Power", "responses.Spline")
}
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "backreferences_dir": "api/uses",
    "doc_module": ("graphspec",),
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "thumbnail_size": (700, 260),
    "capture_repr": (),
}


def signature(app, what, name, value, *_):
    """As it is written, with the short names of types. A class that users never call has none."""
    if what == "class" and "Parameters\n" not in value.__doc__:
        return "", None
    if what not in ("class", "function", "method"):
        return None
    found = inspect.signature(value.__init__ if what == "class" else value)
    kept = [p for p in found.parameters.values() if p.name not in ("self", "cls")]
    text = re.sub(r"""(: |-> )(['"])(.*?)\2""", r"\1\3", str(found.replace(parameters=kept)))
    arguments, _, result = text.partition(") -> ")
    return arguments.removesuffix(")" * (not result)) + ")", None if what == "class" else result


def is_foreign(app, what, name, value, skip, options):
    """Attributes are in their class's docstring, and other libraries describe their own methods."""
    ours = (getattr(value, "__module__", None) or "").startswith("graphspec")
    return skip or not (ours and inspect.isroutine(value))


def find_anywhere(app, env, node, content):
    """A docstring may give any public name without the package's in front."""
    found = env.domains["py"].objects.get(f"graphspec.{node['reftarget']}")
    return found and make_refnode(app.builder, node["refdoc"], *found[:2], content)


def setup(app):
    app.connect("autodoc-process-signature", signature, priority=400)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("missing-reference", find_anywhere)
