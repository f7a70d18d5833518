"""The CT that goes with a therapy scan, as density on the scan's grid."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tracermap.dosimetry.dose.density import from_hounsfield
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.load import find, load_ct
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.series import Series
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Quantity
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

DENSITY = Quantity("density", "g/mL", "Density")
_AIR_HU, _NEARLY_ALL = -950, 0.9


def density_layer(scan: Series, given_as: int, cts: Sequence[Source], engine: Engine, record: Record) -> dict[str, Map]:
    """The map that `tia` keeps for `dose`: from the first scan's CT among `cts`, or else from the scan's own export.

    `tia` does not need it, so a CT that cannot give densities costs only a warning.
    """
    try:
        ct = _among(cts, scan, given_as) if cts else find_ct(scan)
        if ct is None:
            return {}
        return {DENSITY.name: Map(DENSITY, scan.grid, density_on(scan.grid, ct, engine, record))}
    except InputError as error:
        record.warn(f"The first scan's CT was not kept for dose. {error}")
        return {}


def find_ct(scan: Series) -> Series | None:
    """Of the CTs in a scan's DICOM export that share its frame of reference, the one that covers most of it."""
    if scan.dicom is None or not scan.frame_of_reference or not os.path.exists(scan.source):
        return None
    cts, faults = [], []
    for entry in find(Path(scan.source))[0]:
        if entry.modality == "CT" and entry.is_volume and not entry.patient.differs_from(scan.patient):
            try:
                cts.append(entry.read())
            except InputError as error:
                faults.append(error)
    cts = [ct for ct in cts if ct.frame_of_reference == scan.frame_of_reference]
    if faults and not cts:
        raise faults[0]
    return best_ct(cts, scan)


def best_ct(cts: Sequence[Series], scan: Series) -> Series | None:
    # Of equals the coarser is taken: it is usually the one for attenuation, without contrast or a held breath.
    return max(cts, key=lambda ct: (round(coverage(ct.grid, scan.grid), 2), ct.grid.voxel_ml), default=None)


def density_on(grid: Grid, ct: Series, engine: Engine, record: Record) -> Voxels:
    """In g/mL, and NaN where the CT does not reach."""
    if any(patient.differs_from(ct.patient) for patient in record.patients):
        raise InputError(ct.source, "it is of another patient than the scans. Give their own CT.")
    store, voxels = engine.store((1, *grid.shape)), ct.voxels if ct.voxels.seekable else engine.stage(ct.voxels)
    scanned = _scanned_slices(voxels)
    resample_frame(voxels.slab(scanned), 0, ct.grid.crop((scanned,)), grid, Warp(), store, 0, spline=False)
    counts = np.zeros(5, int)
    for _, first, hounsfield in store.pieces():
        counts += np.histogram(hounsfield[np.isfinite(hounsfield)], [-1e9, -200, 100, 800, 1300, 1e9])[0]
        store.write(0, first, from_hounsfield(hounsfield))
    thin, soft, _, dense, _ = counts
    if not counts.any():
        raise InputError(ct.source, "it lies outside the TIA map. Give the CT of the first scan.")
    if not thin and dense > 0.05 * soft:
        raise InputError(
            ct.source, "it has no air, and its tissue is near 1000, so it is not in HU. Subtract its offset."
        )
    record.patients.add(ct.patient)
    record.add_input("ct", ct.files)
    return store


def _scanned_slices(ct: Voxels) -> slice:
    """A short CT that was put on a scan's grid has slices of padding at its ends, which would pass for air.

    Padding has one value throughout. A phantom's air has too, but then that is the value of all its air.
    """
    count = ct.shape[1]

    def plane(index: int) -> Array:
        return ct.read_frame(0, slice(index, index + 1))

    def is_blank(index: int) -> bool:
        values = plane(index)
        return bool(values.min() == values.max() < _AIR_HU)

    first = next((index for index in range(count) if not is_blank(index)), 0)
    last = next((index for index in range(count, first, -1) if not is_blank(index - 1)), count)
    if (first, last) != (0, count):
        middle, blank = plane((first + last) // 2), plane(0 if first else count - 1).flat[0]
        air = middle[middle < _AIR_HU]
        if np.count_nonzero(air == blank) < _NEARLY_ALL * air.size:
            return slice(first, last)
    return slice(0, count)


def _among(sources: Sequence[Source], scan: Series, given_as: int) -> Series:
    """By frame of reference where that tells, and otherwise in the order given."""
    cts = [load_ct(source) for source in sources]
    same = [ct for ct in cts if ct.frame_of_reference and ct.frame_of_reference == scan.frame_of_reference]
    return same[0] if len(same) == 1 else cts[min(given_as, len(cts)) - 1]


def coverage(ct: Grid, scan: Grid) -> float:
    lattice = (np.array(list(np.ndindex(32, 8, 8))) + 0.5) / [32, 8, 8] * scan.shape - 0.5
    indices = ct.to_index(scan.to_world(lattice)) + 0.5
    return float(((indices >= 0) & (indices <= ct.shape)).all(axis=1).mean())
