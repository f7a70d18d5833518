"""Later cycles, brought onto the first one's grid."""

from dataclasses import replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.registration.mutual_information import SIMPLEITK, rigid
from tracermap.imaging.registration.pictures import Picture, displacement, similarity
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.resample import Transform
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.cycles import Maps
from tracermap.pipelines.dose.slabs import computed, non_negative
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.checks import CYCLES, Outcome, note_check
from tracermap.pipelines.results.record import Record

_LEAST_CORRELATION, _LEAST_OVERLAP = 0.5, 0.3
_LEAST_GAIN = 0.002
"""In correlation. Resampling for less would blur more than it corrects."""


def carried(later: Maps, first: Maps, source: str, *, register: bool, engine: Engine, record: Record) -> Maps:
    """Activity and mass both move as concentrations. Each keeps its total, so every piece of tissue keeps its dose."""
    tia = computed(engine, non_negative, later.tia)
    fixed = replace(first, tia=computed(engine, non_negative, first.tia))
    transform = _registered(fixed, replace(later, tia=tia), source, record) if register else None
    note_check(record, CYCLES, Outcome.PASSED if register else Outcome.OFF, "--register is off." * (not register))

    def onto_first(voxels: Voxels, spline: bool | None = None) -> Voxels:
        store = engine.store((1, *first.grid.shape))
        resample_frame(voxels, 0, later.grid, first.grid, Warp.of(transform), store, 0, spline=spline)
        return store

    def filled(voxels: Voxels | None) -> Voxels | None:
        return voxels and onto_first(computed(engine, non_negative, voxels))

    return replace(
        later,
        grid=first.grid,
        tia=onto_first(tia),
        known=computed(engine, lambda share: share > 0.5, onto_first(later.known, spline=False)),
        deviation=filled(later.deviation),
        beyond_last_scan=filled(later.beyond_last_scan),
        density=later.density and onto_first(later.density, spline=False),
    )


def _align(fixed: Picture, moving: Picture) -> Transform:
    return rigid(fixed, moving)


def _registered(first: Maps, later: Maps, source: str, record: Record) -> Transform:
    if min(*first.grid.shape, *later.grid.shape) < 4:
        raise InputError(source, "it has too few slices to register. Use --register off.")
    fixed, moving = _picture(first), _picture(later)
    transform = _align(fixed, moving)
    found, as_it_lies = similarity(fixed, moving, transform), similarity(fixed, moving, None)
    if np.prod(found) < np.prod(as_it_lies) + _LEAST_GAIN:
        transform, found = None, as_it_lies
    is_same = fixed.grid.matches(moving.grid) and np.allclose(fixed.values, moving.values, atol=1e-3)
    if not is_same and not (found[0] >= _LEAST_CORRELATION and found[1] >= _LEAST_OVERLAP):
        raise InputError(
            source,
            f"its registration to the first cycle failed (correlation {found[0]:.2f}, overlap {found[1]:.0%}). Check "
            "that it shows the same patient and anatomy, or align the cycles yourself and use --register off.",
        )
    record.step("Later cycles were registered to the first on their time-integrated activity.", SIMPLEITK)
    placed = {"moved_mm": displacement(transform, fixed.body), "correlation": found[0]}
    record.note(later_cycles=[*record.results.get("later_cycles", []), placed])
    return transform


def _picture(maps: Maps) -> Picture:
    """The root keeps lesions, which change between cycles, from outweighing the organs."""
    picture = Picture.of(maps.tia, 0, maps.grid)
    return Picture(np.sqrt(picture.values / np.float32(picture.values.max() or 1)), picture.grid).smoothed()
