"""Sphinx's settings. `make docs` builds the site."""

import inspect

import rankthree

project = "rankthree"
release = rankthree.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 3
myst_fence_as_directive = ["mermaid"]

# Docstrings mark code with single backticks, as Markdown does.
default_role = "code"
# Arguments are described by their shapes; NumPy's type aliases would only bury those.
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def hide_field_lists(app, what, name, obj, options, signature, returns):
    """Users never construct a result or an enum, so its constructor would only mislead."""
    if what == "class" and "Attributes:" in (doc := inspect.getdoc(obj) or "") and "Args:" not in doc:
        return "", None
    return None


def setup(app):
    app.connect("autodoc-process-signature", hide_field_lists)
