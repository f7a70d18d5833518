"""Priors and trained models as files: the built-in priors, the cache, and the model files of `train`.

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
from typing import Any

import numpy as np

from tracermap.dosimetry.models.ml_paper import Published
from tracermap.dosimetry.prior import Prior
from tracermap.dosimetry.study import Arrays, Kind, Study
from tracermap.dosimetry.training import FOR_CURVES, FOR_VOXELS, Prototypes
from tracermap.imaging import nuclides
from tracermap.imaging.archive import check_expansion
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array
from tracermap.imaging.units import quantity
from tracermap.pipelines.options import TiaOptions, TrainOptions
from tracermap.pipelines.publish import Destination, whole_file
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import blaming
from tracermap.pipelines.settings import read_toml, require

FORMAT = 1
_PRIORS = Path(__file__).parent / "priors"
_LARGEST_BYTES = 500e6
_MOST_TIMES = 200


@dataclass
class Library:
    """A `Store` for trained arrays: what is at hand first, then the cache, and training only if neither has them."""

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
            _write(staged, {}, {key: arrays})
        return arrays


@dataclass
class Trained:
    path: str
    description: dict[str, Any]
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> str:
        times = ", ".join(f"{hours:g}" for hours in self.description["times_h"])
        return f"Wrote {self.path}: {self.description['method']} for {self.description['nuclide']} at {times} h"


def parse_times(text: str) -> Array:
    words = text.replace(";", ",").split(",")
    hours = np.array([quantity(word, "h", "--times", positive=False) for word in words[:_MOST_TIMES]])
    if hours.min() < 0 or len(words) > _MOST_TIMES:
        raise InputError(
            "--times", f"it takes up to {_MOST_TIMES} times, none before the injection. Write it like 4h,24h,96h."
        )
    return hours


def prior_settings(nuclide: str | None, custom: str | None) -> dict[str, Any]:
    """For each kind of curve, the content of its prior's file."""

    def built_in(kind: str) -> Path:
        own = _PRIORS / f"{(nuclide or '').lower().replace('-', '')}-{kind}.toml"
        return own if own.exists() else _PRIORS / f"broad-{kind}.toml"

    return {kind: read_toml(Path(custom) if custom else built_in(kind)) for kind in ("organ", "whole-body")}


def _priors(settings: dict[str, Any], source: object) -> dict[Kind, Prior]:
    with blaming(source):
        return {kind: Prior.from_settings(settings["organ" if kind is Kind.ORGAN else "whole-body"]) for kind in Kind}


def open_model(options: TiaOptions, nuclide: str | None, record: Record) -> tuple[dict[Kind, Prior], Library]:
    """A model file brings its prior, so it also serves schedules other than the one that it was trained for."""
    for role in ("prior", "model"):
        record.add_input(role, [Path(path) for path in [getattr(options, role)] if path])
    if options.model is None:
        return _priors(prior_settings(nuclide, options.prior), options.prior), Library()
    if options.prior is not None:
        raise InputError("--prior", "a model file has its own prior. Give either --model or --prior.")
    description, held = _read(Path(options.model))
    if description.get("nuclide") != nuclide:
        raise InputError(
            options.model,
            f"it was trained for {description.get('nuclide')}, not {nuclide}. Train one for this nuclide.",
        )
    if description.get("method") != options.method:
        raise InputError(
            options.model, f"it is for --method {description.get('method')}. Use that method, or leave it out."
        )
    with reading(options.model, "a model file"):
        return _priors(description["priors"], options.model), Library(held)


def run(options: TrainOptions) -> Trained:
    nuclide = nuclides.from_option(require(options, "nuclide", "--nuclide"))
    hours, path = np.sort(parse_times(require(options, "times", "--times"))), Path(require(options, "out", "-o FILE"))
    settings = prior_settings(nuclide.name, options.prior)
    study = Study(
        [], np.log(2) / nuclide.half_life * 3600, _priors(settings, options.prior), store=(library := Library())
    )
    description = {"method": options.method, "nuclide": nuclide.name, "times_h": hours.tolist(), "priors": settings}
    if path.is_dir():
        raise InputError(path, "it is a folder, and a model is one file. Choose another name.")
    with (
        Destination(path.parent, options.overwrite, path.name, [path.name]) as destination,
        blaming(options.prior or "--times"),
    ):
        if options.method == "ml-paper":
            Published.trained(study, hours)
        else:
            for kind, size in ((Kind.WHOLE_BODY, FOR_CURVES), (Kind.ORGAN, FOR_CURVES), (Kind.ORGAN, FOR_VOXELS)):
                Prototypes.trained(library, study.priors[kind], study.decay_rate, hours, size)
        inputs = [Path(options.prior)] if options.prior else []
        destination.publish(lambda folder: _write(folder / path.name, description, library.held), inputs)
    return Trained(options.out, description)


def _write(path: Path, description: dict[str, Any], held: dict[str, Arrays]) -> None:
    arrays: dict[str, Any] = {f"{key}/{name}": array for key, each in held.items() for name, array in each.items()}
    with path.open("wb") as file:
        np.savez_compressed(file, description=json.dumps({"format": FORMAT, **description}), **arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Arrays]]:
    with reading(path, "a model file from tracermap train"):
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, archive, _LARGEST_BYTES)
        with np.load(path, allow_pickle=False) as content:
            description, held = json.loads(str(content["description"])), dict[str, Arrays]()
            if description["format"] != FORMAT:
                raise InputError(
                    path, f"its format is {description['format']}, and this release reads {FORMAT}. Update tracermap."
                )
            for key, _, name in (entry.partition("/") for entry in content if "/" in entry):
                held.setdefault(key, {})[name] = content[f"{key}/{name}"]
    return description, held
