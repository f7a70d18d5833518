"""Priors and trained models as files: a user's prior, the cache, and the model files of `train`.

A model file is a NumPy `.npz` of plain arrays, with a JSON description as one of them. It is never a pickle.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from tracermap.dosimetry.time_activity.agents import (
    UNKNOWN,
    PriorSettings,
    agent_shares,
    built_in_settings,
    priors_from,
)
from tracermap.dosimetry.time_activity.prior import Prior
from tracermap.dosimetry.time_activity.study import Arrays, Kind
from tracermap.imaging.archive import ZIP_FAULTS, check_expansion
from tracermap.imaging.errors import InputError, reading
from tracermap.pipelines.options.settings import read_toml
from tracermap.pipelines.results.publish import whole_file
from tracermap.pipelines.running import attributed_to

FORMAT = 1
_LARGEST_BYTES = 500e6
_KIND = "a model file from tracermap train"


@dataclass(frozen=True)
class TrainedArrays:
    """A `TrainingCache`: what is at hand first, then the user's cache folder, and training only if neither has it."""

    held: dict[str, Arrays] = field(default_factory=dict)

    def __call__(self, recipe: dict[str, Any], train: Callable[[], Arrays]) -> Arrays:
        key = hashlib.sha256(json.dumps([FORMAT, recipe], sort_keys=True).encode()).hexdigest()[:24]
        if key not in self.held:
            self.held[key] = self._cached(key, train)
        return self.held[key]

    @staticmethod
    def _cached(key: str, train: Callable[[], Arrays]) -> Arrays:
        from platformdirs import user_cache_path

        path = Path(os.environ.get("TRACERMAP_CACHE") or user_cache_path("tracermap")) / f"{key}.npz"
        with suppress(InputError, KeyError):  # absent or damaged: train again
            return _read(path)[1][key]
        arrays = train()
        # Training is seeded, so runs that race write the same bytes.
        with suppress(OSError), whole_file(path) as staged:
            write_model(staged, {}, {key: arrays})
        return arrays


def prior_settings(
    nuclide: str | None, agent: str | None, prior_file: str | None, surrogate: str | None = None
) -> PriorSettings:
    """`agent` is what the user or the files state."""
    if prior_file is not None:
        return dict.fromkeys(("organ", "whole-body"), read_toml(Path(prior_file)))
    return built_in_settings(agent_shares(agent or UNKNOWN, nuclide, surrogate))


def open_model(
    model_file: str, nuclide: str | None, agent: str | None, method: str
) -> tuple[dict[Kind, Prior], TrainedArrays]:
    """A model file brings its prior, so it also serves schedules other than the one that it was trained for."""
    description, held = _read(Path(model_file))
    if (trained_for := description.get("nuclide")) != nuclide:
        raise InputError(model_file, f"it was trained for {trained_for}, not {nuclide}. Train one for this nuclide.")
    if agent is not None and description.get("agent") != agent:
        raise InputError(model_file, f"it was not trained for {agent}. Train one with --agent, or leave that out.")
    if description.get("method") != method:
        raise InputError(
            model_file, f"it is for --method {description.get('method')}. Use that method, or leave it out."
        )
    settings = description.get("priors")
    kinds = {"organ", "whole-body", *settings} if isinstance(settings, dict) else ()
    if not isinstance(settings, dict) or not all(isinstance(settings.get(kind), dict) for kind in kinds):
        raise InputError(model_file, "it lacks its priors, so it is damaged. Train it again.")
    with attributed_to(model_file):
        return priors_from(settings), TrainedArrays(held)


def is_model(path: Path) -> bool:
    try:
        return "priors" in _read(path)[0]
    except InputError:
        return False


def write_model(path: Path, description: dict[str, Any], held: dict[str, Arrays]) -> None:
    arrays: dict[str, Any] = {f"{key}/{name}": array for key, each in held.items() for name, array in each.items()}
    with path.open("wb") as file:
        np.savez_compressed(file, description=json.dumps({"format": FORMAT, **description}), **arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Arrays]]:
    with reading(path, _KIND, *ZIP_FAULTS), zipfile.ZipFile(path) as archive:
        check_expansion(path, archive, _LARGEST_BYTES)
    with reading(path, _KIND, *ZIP_FAULTS, KeyError, ValueError, TokenError), np.load(path, allow_pickle=False) as file:
        content = dict(file)
        description = json.loads(str(content["description"]))
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise InputError(path, f"its format is not {FORMAT}, which this release reads. Update tracermap.")
    held: dict[str, Arrays] = {}
    for key, _, name in (entry.partition("/") for entry in content if "/" in entry):
        held.setdefault(key, {})[name] = content[f"{key}/{name}"]
    return description, held
