"""The details of a folder from release 0.1.0, which has no `result.json`, from what its `run.json` holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Grid
from tracermap.imaging.registration.transforms import StoredTransform
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Quantity, Setting
from tracermap.pipelines.results.maps import Map, View
from tracermap.pipelines.results.pet import PetImageDetails
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan, TiaImageDetails


class _Placement(msgspec.Struct):
    hours: float
    given_as: int
    frame: str | None
    shape: tuple[int, int, int]
    affine: list[tuple[float, float, float, float]]
    transform: StoredTransform


class _Scan(msgspec.Struct):
    activity_mbq: float
    moved_mm: float
    correlation: float | None


class _Results(msgspec.Struct):
    nuclide: str | None = None
    injected_mbq: float = 0.0
    placements: list[_Placement] = []
    scans: list[_Scan] = []


def details_from_record(record: Record, table: list[Row], layers: Mapping[str, Map], path: Path) -> dict[str, Any]:
    with reading(path, "a record of a run", msgspec.ValidationError):
        results = msgspec.convert(record.results, _Results)
    settings = {name: each.get("value") for name, each in record.settings.items()}
    counts = {key.removesuffix("_by_status"): n for key, n in record.results.items() if key.endswith("_by_status")}
    grid = next((layer.grid for layer in layers.values()), None)
    view = grid and View(grid, tuple(slice(0, n) for n in grid.shape))
    if record.command == "dose":
        method = "kernel" if "kernel" in settings else "local"
        return {"method": method, "nuclide": results.nuclide, "injected_mbq": results.injected_mbq, "view": view}
    common = {"status_counts": counts, "method": str(settings.get("method")), "title": str(settings.get("method"))}
    if record.command == "tia":
        return common | {"nuclide": results.nuclide, "image": view and _tia_image(results, settings, view, path)}
    name = [*table[0], ""][1] if table else ""
    used = [each for each in ("t_star", "k2_ref", "delay", "blood_volume") if settings.get(each, "auto") != "auto"]
    return common | {
        "quantity": layers[name].quantity if name in layers else Quantity(name, "", name),
        "settings": {each: Setting(str(settings[each])) for each in used},
        "image": view and PetImageDetails(view),
    }


def _tia_image(results: _Results, settings: Mapping[str, Any], view: View, path: Path) -> TiaImageDetails:
    if not results.injected_mbq > 0 or not 0 < len(results.scans) == len(results.placements):
        raise InputError(path, "it lacks the injected activity or the scans, so it is damaged. Run tia again.")
    scans = [
        PlacedScan(
            place.hours,
            place.given_as,
            Grid(place.shape, np.array(place.affine)),
            place.frame,
            place.transform,
            scan.activity_mbq,
            scan.moved_mm,
            scan.correlation,
        )
        for place, scan in zip(results.placements, results.scans, strict=True)
    ]
    return TiaImageDetails(results.injected_mbq, scans, view, [], "mask" in settings)
