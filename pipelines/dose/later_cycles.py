"""Later cycles, brought onto the first one's grid."""

from dataclasses import replace

from tracermap.imaging.registration.emission import Failure, align_cycles
from tracermap.imaging.registration.mutual_information import SIMPLEITK
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.cycles import Maps
from tracermap.pipelines.dose.slabs import computed, non_negative
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.checks import CYCLES, Outcome, note_check
from tracermap.pipelines.results.record import Record

_WAY_OUT = "Check that it shows the same patient and anatomy, or align the cycles yourself and use --register off."


def carried(later: Maps, first: Maps, source: str, register: str, engine: Engine, record: Record) -> Maps:
    """Each organ keeps its activity and its density, and so its dose. `register` is deformable, rigid or off."""
    tia, warp = computed(engine, non_negative, later.tia), Warp()
    if register != "off":
        failure, follow = Failure(source, "the first cycle", _WAY_OUT), register == "deformable"
        fixed = computed(engine, non_negative, first.tia)
        alignment = align_cycles(fixed, first.grid, tia, later.grid, failure, follow=follow)
        how = "organ by organ" if follow else "rigidly"
        record.step(f"Later cycles were registered to the first on their time-integrated activity, {how}.", SIMPLEITK)
        placed = {"moved_mm": alignment.moved_mm, "correlation": alignment.correlation}
        record.note(later_cycles=[*record.results.get("later_cycles", []), placed])
        note_check(record, CYCLES, Outcome.PASSED)
        warp = alignment.warp
    else:
        note_check(record, CYCLES, Outcome.OFF, "--register is off.")

    def onto_first(voxels: Voxels, along: Warp = warp, spline: bool | None = None) -> Voxels:
        store = engine.store((1, *first.grid.shape))
        resample_frame(voxels, 0, later.grid, first.grid, along, store, 0, spline=spline)
        return store

    def filled(voxels: Voxels | None) -> Voxels | None:
        return voxels and onto_first(computed(engine, non_negative, voxels))

    # Where the deformation stretches the tissue between organs, neither a density nor a flag is thinned out.
    unthinned = replace(warp, deformation=warp.deformation and replace(warp.deformation, background=float("inf")))
    return replace(
        later,
        grid=first.grid,
        tia=onto_first(tia),
        known=computed(engine, lambda share: share > 0.5, onto_first(later.known, unthinned, spline=False)),
        deviation=filled(later.deviation),
        beyond_last_scan=filled(later.beyond_last_scan),
        density=later.density and onto_first(later.density, unthinned, spline=False),
    )
