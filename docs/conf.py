"""The manual as a site: sphinx-build -W docs build/site"""

from importlib.metadata import version as version_of

project, version = "tracermap", version_of("tracermap")
release, copyright = version, "the tracermap authors, under the MIT licence"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "tracermap"
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar, napoleon_google_docstring = True, False
suppress_warnings = ["misc.highlighting_failure"]  # Pygments has no lexer for csv
