"""`dose`: absorbed dose from the maps or the table of `tia`, for one cycle or several."""

from dataclasses import fields, replace
from typing import Any

from tracermap.dosimetry.nuclear_data import ICRP_107, emissions
from tracermap.imaging.errors import InputError
from tracermap.pipelines.dose.cycles import Cycle, open_cycles
from tracermap.pipelines.dose.image import from_maps
from tracermap.pipelines.dose.limits import with_greatest_activities
from tracermap.pipelines.dose.options import KERNEL, MONTE_CARLO, DoseOptions
from tracermap.pipelines.dose.table import from_tables
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import deliver


def run(request: Request[DoseOptions]) -> DoseResult:
    return deliver(request, compute)


def compute(options: DoseOptions, engine: Engine, record: Record) -> DoseResult:
    sources = require(options.dataset, "the folder that tia wrote")
    cycles = open_cycles(sources, options.stated, options.table.patient, engine, record)
    if cycles[0].maps is None:
        _ignore(options.deposition, "The input is a table", record)
        _ignore(options.contours, "The input is a table", record)
        if options.method not in (None, MONTE_CARLO):
            record.ignore("method", "A table's dose comes from spheres of tissue")
        method = MONTE_CARLO
    else:
        _ignore(options.table, "The input has maps", record)
        method = options.method or (MONTE_CARLO if options.deposition.kernel is None else KERNEL)
    # The settings file always names the method, since that of release 0.1.0 stands for local deposition without one.
    record.options["method"] = method
    record.set("method", method, "given" if method == options.method else "default")
    rbe, assumptions = _alpha_weight(options.repair.rbe, cycles, method, record)

    result = (from_maps if cycles[0].maps else from_tables)(cycles, method, rbe, options, engine, record)
    record.note(injected_mbq=result.injected_mbq, nuclide=result.nuclide)
    if len(cycles) > 1:
        assumptions.insert(0, f"The dose is the sum of {len(cycles)} cycles.")
    table = with_greatest_activities(result.table, options.limit)
    return replace(result, table=table, rbe=rbe, assumptions=[*result.assumptions, *assumptions])


def _ignore(group: Any, reason: str, record: Record) -> None:
    for each in fields(group):
        value = getattr(group, each.name)
        if value is not None and value is not False and not (isinstance(value, tuple) and not value):
            record.ignore(each.name, reason)


def _alpha_weight(rbe: float | None, cycles: list[Cycle], method: str, record: Record) -> tuple[float, list[str]]:
    """The weight, and what a reader must know of the nuclides' decay."""
    emitted = {cycle.nuclide: emissions(cycle.nuclide) for cycle in cycles}
    record.step("The emissions were those of ICRP 107, whose terms allow research and not-for-profit use.", ICRP_107)
    notes = [
        f"The daughters of {name} ({', '.join(each.daughters)}) are taken to decay where it does."
        for name, each in emitted.items()
        if each.daughters
    ]
    if not any(each.alpha_kev for each in emitted.values()):
        if rbe is not None:
            record.ignore("rbe", f"{' and '.join(emitted)} gives no alpha particles")
        return 1.0, notes
    if rbe in (None, 1):
        return 1.0, [*notes, "The dose from alpha particles is not weighted."]
    if method == KERNEL:
        raise InputError("--rbe", "a kernel does not tell the alpha particles' part. Use another --method.")
    return float(rbe or 1), [*notes, f"The dose from alpha particles is weighted by an RBE of {rbe:g}."]
