"""Each cycle of a therapy, from a result of `tia` or from another program's TIA map."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from tracermap.dosimetry.nuclear_data import emissions, half_life_h
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_scans
from tracermap.imaging.registration.transforms import describe_transform
from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.tables.write import Row
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import Scaled, Voxels
from tracermap.pipelines.contours import frame_key
from tracermap.pipelines.ct import DENSITY
from tracermap.pipelines.dose.options import TIA_UNITS, Stated
from tracermap.pipelines.dose.slabs import computed, non_negative, total
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results import checks
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.loading import load_result
from tracermap.pipelines.results.maps import View
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan, TiaResult, unknown_voxels
from tracermap.pipelines.running import attributed_to

T = TypeVar("T")

_MOST_CYCLES = 50
_LIKELY_EXCESS, _MOST_EXCESS = 1.1, 1.5
"""Times the decays that the injected activity can give, beyond which a map is doubted, and refused."""


@dataclass(frozen=True)
class Maps:
    grid: Grid
    scans: list[PlacedScan]
    view: View
    tia: Voxels
    """MBq·h/mL."""
    known: Voxels
    """Above 0 where the TIA is known, be it nothing."""
    deviation: Voxels | None = None
    beyond_last_scan: Voxels | None = None
    """The part of the TIA that was extrapolated."""
    density: Voxels | None = None
    """From a CT, and NaN where that does not reach."""


@dataclass(frozen=True)
class Cycle:
    source: str
    nuclide: str
    injected_mbq: float | None
    maps: Maps | None = None
    result: TiaResult | None = None
    rows: dict[str, Row] = field(default_factory=dict)
    """Those of the table of `tia`, by region."""

    @property
    def agent(self) -> str:
        return str(self.result.record.settings.get("agent", {}).get("value", "")).lower() if self.result else ""


def open_cycles(
    sources: Sequence[Source], stated: Stated, patient: str | None, engine: Engine, record: Record
) -> list[Cycle]:
    if len(sources) > _MOST_CYCLES:
        raise InputError(sources[-1], f"{len(sources)} cycles are more than the limit of {_MOST_CYCLES}. Give fewer.")
    cycles: list[Cycle] = []
    for source in sources:
        is_folder = isinstance(source, str) and (not os.path.exists(source) or Path(source).is_dir())
        if is_table(source):
            name = source if isinstance(source, str) else "the table"
            raise InputError(name, "it is a table of readings. Run tia on it first, and give its folder.")
        is_result = isinstance(source, Result) or (is_folder and not _is_export(source, stated))
        if is_result:
            cycle = _from_result(source, stated, patient, engine, record)
        else:
            cycle = _from_map(source, stated, engine, record)
        with attributed_to(cycle.source):
            emissions(cycle.nuclide)
        if cycles and (cycle.maps is None) != (cycles[0].maps is None):
            raise InputError(cycle.source, "some cycles have maps and some only a table. Give cycles of one kind.")
        if any(one.differs_from(other) for one in record.patients for other in record.patients):
            raise InputError(cycle.source, "it is of another patient than the first cycle. Give one patient's cycles.")
        if any(source is other or (isinstance(other, str) and other == source) for other in sources[: len(cycles)]):
            record.warn("The same cycle is given more than once, and counts each time.")
        cycles.append(cycle)
    if stated.units and all(cycle.result for cycle in cycles):
        record.ignore("units", "A result of tia states its own units")
    return cycles


def in_all(cycles: Sequence[Cycle]) -> tuple[str, float | None]:
    """The nuclides, and the activity of all cycles. Activities of different nuclides do not add."""
    nuclides, activities = dict.fromkeys(cycle.nuclide for cycle in cycles), [cycle.injected_mbq for cycle in cycles]
    return " and ".join(nuclides), sum(filter(None, activities)) if len(nuclides) == 1 and all(activities) else None


def _is_export(folder: str, stated: Stated) -> bool:
    return stated.units is not None and not os.path.exists(Path(folder, "run.json"))


def _from_result(given: Source, stated: Stated, patient: str | None, engine: Engine, record: Record) -> Cycle:
    tia, source = (given, "the result") if isinstance(given, Result) else (load_result(given), str(given))
    if not isinstance(tia, TiaResult) or (tia.image and not {"tia", "status"} <= tia.layers.keys()):
        raise InputError(source, "it has no TIA map or table. Give the folder that tia wrote.")
    if tia is not given:
        record.add_input("tia", [Path(given, "run.json"), Path(given, "tia.nii.gz" if tia.image else "regions.tsv")])
    record.require_same_patient(tia.record, source)
    if not record.methods:
        record.continue_from(tia.record)
    record.patients |= tia.record.patients
    record.warn(*tia.record.warnings)
    checks.carry_checks(record, tia.record)
    if patient is not None and tia.image is None:
        tia = _of_patient(tia, patient)
    rows, injected = {row["region"]: row for row in tia.table}, _injected(tia)
    if stated.nuclide and tia.nuclide and stated.nuclide != tia.nuclide:
        raise InputError("--nuclide", f"{source} was fitted for {tia.nuclide}. Leave it out, or run tia again with it.")
    if stated.activity and injected and abs(stated.activity / injected - 1) > 1e-3:
        raise InputError("--activity", f"{source} was fitted for {injected:g} MBq. Leave it out, and see gy_per_gbq.")
    cycle = Cycle(
        source, tia.nuclide or _needed(stated.nuclide, "nuclide", source), injected or stated.activity, None, tia, rows
    )
    if (image := tia.image) is None:
        return cycle

    def layer(name: str) -> Voxels | None:
        return engine.stage(tia.layers[name].voxels) if name in tia.layers else None

    activity, known = engine.stage(tia.layers["tia"].voxels), engine.store(tia.layers["tia"].voxels.shape, np.uint8)
    for _, first, codes in tia.layers["status"].voxels.pieces():
        known.write(0, first, ~unknown_voxels(codes, image.has_own_mask))
    deviation, share = layer("tiac_sd"), layer("extrapolated")
    maps = Maps(
        tia.layers["tia"].grid,
        image.scans,
        image.view,
        activity,
        known,
        deviation and Scaled(deviation, image.injected_mbq),
        share and computed(engine, np.multiply, activity, share),
        layer(DENSITY.name),
    )
    return replace(cycle, maps=maps)


def _of_patient(tia: TiaResult, patient: str) -> TiaResult:
    """`tia` names a curve by its patient and then its region. Here the region alone remains, where there is one."""
    label, names = patient.strip().casefold(), [row["region"] for row in tia.table]
    chosen = [index for index, name in enumerate(names) if f"{name} ".casefold().startswith(f"{label} ")]
    if not chosen:
        raise InputError("--patient", f"no curve's name begins with {patient!r}. They are: {listed(names, 20)}.")
    rows = [tia.table[index] | {"region": names[index][len(label) :].strip() or names[index]} for index in chosen]
    return replace(tia, table=rows, readings=[tia.readings[index] for index in chosen if tia.readings])


def _injected(tia: TiaResult) -> float | None:
    """A table holds it only as the ratio of two columns."""
    if tia.image:
        return tia.image.injected_mbq
    pairs = [
        (row.get(f"tia_mbq_h{end}", 0), row.get(f"tiac_h{end}", 0)) for row in tia.table for end in ("", "_per_ml")
    ]
    ratios = [mbq_h / hours for mbq_h, hours in pairs if mbq_h > 0 and hours > 0]
    return float(f"{ratios[0]:.6g}") if ratios and np.allclose(ratios, ratios[0], rtol=1e-4) else None


def _from_map(source: Source, stated: Stated, engine: Engine, record: Record) -> Cycle:
    series, *others = load_scans(source)
    name, grid, injected = series.source, series.grid, stated.activity or (series.activity and series.activity / 1e6)
    if others or series.voxels.shape[0] > 1:
        raise InputError(name, "it holds several volumes, so it is no TIA map. Give one, or run tia on the scans.")
    record.patients.add(series.patient)
    record.add_input("tia", series.files)
    units = stated.units or series.units
    kind = next((each for each in TIA_UNITS if factor_to(units, each)), None)
    if kind is None:
        cause = f"{units!r} is not a unit of TIA" if units else "its units are not stated"
        raise InputError(name, f"{cause}. Give them like --units 'MBq*h/mL', or run tia on a scan.")
    nuclide = _needed(stated.nuclide or series.timeline.nuclide, "nuclide", name)
    factor = (factor_to(units, kind) or 0) / (1 if kind.endswith("/mL") else grid.voxel_ml)
    factor *= 1 if kind.startswith("MBq") else _needed(injected, "activity", name)
    tia = computed(
        engine, lambda values: np.where(np.isinf(values), np.nan, values * factor), engine.stage(series.voxels)
    )
    positive, net = total(non_negative, tia), total(np.asarray, tia)
    if not positive > 0:
        raise InputError(name, "it has no value above zero. Check the file.")
    if (lost := 1 - net / positive) > 0.01:
        record.warn(f"The map's negative values come to {lost:.0%} of its positive ones. Transport takes them as zero.")
    with attributed_to(name):
        excess = net * grid.voxel_ml / ((injected or np.inf) * half_life_h(nuclide) / np.log(2))
    if excess > _LIKELY_EXCESS:
        fault = f"holds {excess:.3g} times the decays that {injected:g} MBq can give. Check --units and --activity."
        if excess > _MOST_EXCESS:
            raise InputError(name, f"it {fault}")
        record.warn(f"The TIA map {fault}")
    record.step("The time-integrated activity came as a map, without an uncertainty.")
    record.note(tia_without_deviation=True)
    checks.note_check(record, checks.STATUSES, checks.Outcome.NOT_RUN, "The map of TIA was made elsewhere.")
    scan = PlacedScan(0.0, 1, grid, frame_key(series.frame_of_reference), describe_transform(None), 0.0, 0.0, None)
    view = View(grid, tuple(slice(0, n) for n in grid.shape))
    return Cycle(name, nuclide, injected or None, Maps(grid, [scan], view, tia, computed(engine, np.isfinite, tia)))


def _needed(value: T | None, option: str, source: str) -> T:
    if not value:
        raise InputError(source, f"it does not state the {option}. Give {flag(option)}.")
    return value
