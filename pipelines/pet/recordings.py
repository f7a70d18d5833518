"""Blood files as recordings on the tissue's clock, scale and decay reference."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import blood_clock, read_correction
from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.blood import BloodTable, dispersion_constant, read_blood
from tracermap.imaging.tables.clock import seconds_since
from tracermap.imaging.tables.columns import how_to_map
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.timeline import Correction, Decay, Timeline
from tracermap.imaging.units import concentration
from tracermap.kinetics.inputs.recording import ACTIVITIES, Recording
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tables import ask_about_decay, note_tables

_ARRIVAL_S = (-20, 240)
"""When, after injection, blood can reach half its peak."""
_LONGEST_WAIT_S = 6 * 3600
"""Samples that begin further than this from the injection are of another scan."""
_DENSITY = {"whole_blood": 1.06, "plasma": 1.025, "aif": 1.025}
"""g/mL."""
_FEWEST_FOR_BACKGROUND = 10


@dataclass(frozen=True)
class MeasuredBlood:
    """The user's blood: the tables as they were read, and what was said about them."""

    options: BloodOptions
    tables: list[BloodTable]
    injected_at: datetime | None = None

    @property
    def source(self) -> str:
        return ", ".join(dict.fromkeys(table.source for table in self.tables))


def read_blood_files(
    options: BloodOptions, injected_at: float | datetime | None, hints: Hints, record: Record
) -> MeasuredBlood:
    tables = [table for source in options.blood for table in read_blood(source, options.blood_units, hints)]
    has_parent = any(table.columns.keys() & {"aif", "parent_fraction"} for table in tables)
    for table in tables:
        record.add_input("blood", table.files)
        if table.suspects and not has_parent and not options.no_metabolites:
            raise InputError(
                table.source,
                f"it has no parent fraction, unless that is {table.suspects[0]!r}, which is not "
                f"understood. Its columns are {listed(list(table.account.meanings), 20)}. "
                f"{how_to_map('parent fraction')} Write ignore for one that plays no part.",
            )
    note_tables(record, "blood", [table.account for table in tables])
    return MeasuredBlood(options, tables, injected_at if isinstance(injected_at, datetime) else None)


def recordings_of(blood: MeasuredBlood, curves: PetCurves, record: Record) -> list[Recording]:
    shared_zero, recordings = _clock_offset(blood.tables, curves, record), []
    for table in blood.tables:
        zero = _injection_by_the_clock(table, blood, curves.timeline, record) if table.clock_zeros else table.injection
        zero = shared_zero if zero is None else zero
        columns = _on_tissue_scale(table, table.seconds - zero, curves, record)
        factor = _to_injection(table, zero, blood.options.blood_decay_corrected_to, curves.timeline, record)
        columns = {name: values * factor if name in ACTIVITIES else values for name, values in columns.items()}
        recording = Recording((table.seconds - zero) / 60, columns, is_calibrated=not table.is_raw)
        recordings.append(_with_dispersion(recording, table, blood.options.dispersion, curves, record))
    return recordings


def _clock_offset(tables: list[BloodTable], curves: PetCurves, record: Record) -> float:
    """The injection on the blood's clock: BIDS counts from TimeZero, and other tables from injection."""
    injection = blood_clock(curves.sidecar, curves.source)
    tables = [table for table in tables if table.injection is None and not table.clock_zeros]
    if not injection or not tables:
        return 0.0
    rises = [
        table.seconds[values >= np.nanmax(values) / 2].min(initial=np.inf)
        for table in tables
        for name, values in table.columns.items()
        if name in ACTIVITIES
    ]
    # Where both clocks are possible, the sidecar's word stands.
    possible = [zero for zero in (injection, 0.0) if _ARRIVAL_S[0] <= min(rises, default=0) - zero <= _ARRIVAL_S[1]]
    zero = (possible or [injection])[0]
    record.set(
        "blood_times_count_from", "TimeZero of the sidecar" if zero else "injection", "read" if zero else "estimated"
    )
    return zero


def _injection_by_the_clock(table: BloodTable, blood: MeasuredBlood, scan: Timeline, record: Record) -> float:
    """Among the table's seconds. The user's word comes first, then a sheet's, whose clock is the samples' own."""
    moments = {"--injected-at": blood.injected_at}
    for other in (table, *blood.tables):
        if other.clock_zeros and other.injection is not None:
            moments.setdefault(
                "the injection time of the blood table", other.clock_zeros[0] + timedelta(seconds=other.injection)
            )
    if scan.zero is not None and scan.injection is not None:
        moments["the injection time of the scan"] = scan.zero + timedelta(seconds=scan.injection)
    origin, moment = next(((origin, moment) for origin, moment in moments.items() if moment), ("", None))
    if moment is None:
        raise InputError(
            table.source,
            "its times are by the clock, and nothing says when the injection was. Give --injected-at or, if they "
            "count from the injection, head their column like time [mm:ss].",
        )
    record.set("blood_times_count_from", origin, "given" if blood.injected_at else "read")
    wait = float(min(seconds_since(moment, table.clock_zeros), key=abs))
    if abs(wait) > _LONGEST_WAIT_S:
        raise InputError(
            table.source,
            f"its first sample is {wait / 3600:.3g} h from {origin}. Check its dates, or give --injected-at.",
        )
    return -wait


def _on_tissue_scale(table: BloodTable, since_injection: Array, curves: PetCurves, record: Record) -> dict[str, Array]:
    if table.is_raw:
        counts, before = table.columns["whole_blood"], since_injection < 0
        if before.sum() < _FEWEST_FOR_BACKGROUND:
            raise InputError(
                table.source,
                "its raw counts do not begin before the injection, so their background is unknown. "
                "Check --injected-at, or give the calibrated file.",
            )
        record.step("The autosampler's background was its mean before the injection.")
        return {"whole_blood": counts - np.nanmean(counts[before])}
    columns, tissue = dict(table.columns), concentration(curves.units)
    for name, own in table.scales.items():
        if own.scale != curves.scale:
            columns[name] = columns[name] * curves.becquerel_per(own.scale) / curves.becquerel_per(curves.scale)
            record.step(f"The blood was converted from {own.scale} to the tissue's {curves.scale}.")
        if own.per_gram and not (tissue and tissue.per_gram):
            columns[name] = columns[name] * _DENSITY[name]
            record.step("Blood per gram was made per mL by a density of 1.06 g/mL, and 1.025 g/mL for plasma.")
    return columns


def _to_injection(table: BloodTable, zero: float, given: str | None, scan: Timeline, record: Record) -> Array | float:
    """The factor that makes the samples decay-corrected to injection."""
    if table.is_raw:
        return np.asarray(np.exp(scan.decay_rate * (table.seconds - zero)))
    stated = read_correction(table.sidecar, table.source, (1, 1)).value
    if table.sidecar.get("DecayCorrected") is False or table.decay == "none":
        stated = Correction(Decay.NONE)
    if not (given or stated or table.decay):
        ask_about_decay(table.source, [table.account], "injection", "--blood-decay-corrected-to")
    decay, time = stated or (None, None)
    since: Array | float
    if given == "none" or (not given and decay is Decay.NONE):
        since, words = table.seconds - zero, "none"
    elif (given or table.decay) == "scan":
        since, words = scan.since_injection()[0].min(), "scan start"
    elif given == "injection" or decay is Decay.INJECTION or table.clock_zeros:
        since, words = 0.0, "injection"
    else:
        since = (0.0 if time is None else float(time.min())) - zero
        words = f"{since:+g} s from injection" if since else "injection"
    record.set("blood_decay_corrected_to", words, "given" if given else "read" if stated or table.decay else "default")
    return np.asarray(np.exp(scan.decay_rate * since)) if np.any(since) else 1.0


def _with_dispersion(
    recording: Recording, table: BloodTable, given: float | None, curves: PetCurves, record: Record
) -> Recording:
    is_corrected = "aif" in recording.columns or (table.sidecar.get("DispersionCorrected") and given is None)
    if not recording.is_continuous or is_corrected:
        return recording
    constant = dispersion_constant(table, curves.sidecar) if given is None else given
    if constant is None:
        record.warn(
            "The autosampler's dispersion was left in, since no constant is stated. It matters for K1; "
            "see --dispersion."
        )
        return recording
    record.set("dispersion", f"{constant:g}s", "read" if given is None else "given")
    return replace(recording, dispersion=constant / 60)
