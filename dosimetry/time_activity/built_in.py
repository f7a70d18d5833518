"""The priors that come with the package, in `priors/`."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from tracermap.dosimetry.time_activity.prior import Prior
from tracermap.dosimetry.time_activity.study import Kind

PriorSettings = Mapping[str, Mapping[str, Any]]
"""The content of a prior's file for each of "organ" and "whole-body"."""


def built_in_settings(nuclide: str | None) -> PriorSettings:
    """The nuclide's own priors where it has them, and otherwise the broad ones."""
    folder = files(__package__) / "priors"
    own = {file.name for file in folder.iterdir()}

    def content(kind: str) -> dict[str, Any]:
        name = f"{(nuclide or '').lower().replace('-', '')}-{kind}.toml"
        return tomllib.loads((folder / (name if name in own else f"broad-{kind}.toml")).read_text("utf-8"))

    return {kind: content(kind) for kind in ("organ", "whole-body")}


def priors_from(settings: PriorSettings) -> dict[Kind, Prior]:
    return {kind: Prior.from_settings(settings["organ" if kind is Kind.ORGAN else "whole-body"]) for kind in Kind}
