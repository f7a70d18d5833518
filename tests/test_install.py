"""The source needs only what is declared, and a missing extra names its install line."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import tracermap
from tracermap.dosimetry import nuclear_data
from tracermap.pipelines.options.extras import EXTRAS

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
TABLE = {"time [h]": [4, 24], "kidney [FIA]": [0.02, 0.01]}


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0].lower().replace("_", "-") for each in requirements}


def test_every_import_is_a_dependency_or_a_known_extra():
    files = [file for top in ("imaging", "kinetics", "dosimetry", "pipelines") for file in (ROOT / top).rglob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    modules = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    libraries = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "tracermap", *EXTRAS}
    providers, declared = packages_distributions(), names(PROJECT["dependencies"])
    assert not {library for library in libraries if not names(providers.get(library, library.split("_"))) & declared}
    assert all(library in names(PROJECT["optional-dependencies"][extra]) for library, (extra, _) in EXTRAS.items())


def test_a_missing_extra(monkeypatch, cli, tmp_path):
    for library in EXTRAS:
        monkeypatch.setitem(sys.modules, library, None)
    nuclear_data.emissions.cache_clear()
    for nuclide in ("Lu-177", "In-111"):
        tracermap.tia(TABLE, tmp_path / nuclide, nuclide=nuclide, activity="8MBq", method="mono", no_report=True)
    words = ["--mass", "kidney=300g", "--no-report", "-o", tmp_path / "dose"]
    assert "pip install '.[chains]'" in cli.refusal("dose", tmp_path / "In-111", *words)
    with pytest.raises(tracermap.InputError, match=r"pip install '.\[cluster\]'"):
        tracermap.tia(TABLE, nuclide="Lu-177", scheduler="tcp://127.0.0.1:1")
    cli("dose", tmp_path / "Lu-177", *words)
