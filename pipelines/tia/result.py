"""A therapy run's result, from its curves and its prepared model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.units import factor_to
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results import checks
from tracermap.pipelines.results.base import Delivery
from tracermap.pipelines.results.checks import Outcome
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import count_statuses, status_columns
from tracermap.pipelines.results.tia import Readings, TiaImageDetails, TiaResult
from tracermap.pipelines.running import attributed_to
from tracermap.pipelines.tia.comparison import curve_plots
from tracermap.pipelines.tia.curves import CurveFit, TimeActivityCurve
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.release import dated, release_columns
from tracermap.pipelines.tia.rows import curve_row

_MOSTLY_EXTRAPOLATED = 0.5
_DISAGREEMENT = 0.1
"""About twice the usual deviation of a region's TIAc."""
_MOST_NAMED = 8


@dataclass(frozen=True)
class FromScans:
    """What scans add to a result."""

    layers: Mapping[str, Map] = field(default_factory=dict)
    tables: Mapping[str, list[Row]] = field(default_factory=dict)
    columns: list[Row] = field(default_factory=list)
    details: TiaImageDetails | None = None
    statuses: list[Status] = field(default_factory=list)
    """What qualifies each region's value, whatever its fit."""
    corrected: list[Row] = field(default_factory=list)
    """The columns for partial volume, which stand beside the measured integrals."""


def tia_result(
    curves: list[TimeActivityCurve],
    fits: list[CurveFit],
    timeline: Timeline,
    model: TherapyModel,
    options: TiaOptions,
    scans: FromScans,
    delivery: Delivery,
    record: Record,
) -> TiaResult:
    method, limit = options.method, options.release_limit
    more, zeros = scans.columns or [{}] * len(curves), [_zero(curve, options) for curve in curves]
    with attributed_to(timeline.facts.source):
        first = release_columns(curves, fits, zeros, model, limit, record) if limit else [{}] * len(curves)
    first = [pvc | own for pvc, own in zip(scans.corrected or [{}] * len(curves), first, strict=True)]
    rows = [
        curve_row(curve, fit, model, method.name, released, own)
        for curve, fit, released, own in zip(curves, fits, first, more, strict=True)
    ]
    for row, status in zip(rows, scans.statuses, strict=False):
        if Status(row["status"]).has_value and (status is Status.CUT_OFF or not row["status"]):
            row.update(status_columns(status))
    if any(np.isfinite(row.get("tiac_voxel_sum_h", np.nan)) for row in rows):
        with checks.checking(record, checks.VOXEL_SUMS):
            _warn_of_disagreement(rows, record)
    counts = count_statuses(scans.layers, "curves", rows, record)
    if model.uses_priors and sum(fit.status is Status.OUTSIDE_PRIOR for fit in fits) > len(fits) / 2:
        record.warn("Most curves are unlike their prior. Check --agent, --nuclide and --decay-corrected-to.")
    unaided = [row for row in rows if not row.get("previous_weight") and not _only_decays(row, timeline)]
    if uncertain := [row["region"] for row in unaided if row.get("extrapolated", 0) > _MOSTLY_EXTRAPOLATED]:
        record.warn(
            f"Over half of the integral lies beyond the last reading for {len(uncertain)} curve(s), such as "
            f"{uncertain[0]}. A later reading would settle it."
        )
    _note_shapes(curves, record, is_extrapolated=bool(uncertain))
    return TiaResult(
        record=record,
        table=rows,
        tables=scans.tables,
        layers=scans.layers,
        delivery=delivery,
        status_counts=counts,
        method=method.name,
        title=model.title,
        nuclide=timeline.nuclide,
        readings=[_readings(curve, zero) for curve, zero in zip(curves, zeros, strict=True)],
        release_limit=limit,
        plots=curve_plots(curves, (model, fits), method, rows) if delivery.report else [],
        image=scans.details,
    )


def _only_decays(row: Row, timeline: Timeline) -> bool:
    """As microspheres do, whose tail needs no reading."""
    half_lives = row.get("effective_half_life_h", 0) * 3600 * timeline.decay_rate / np.log(2)
    return bool(half_lives > 0.99 and row["status"] == Status.FITTED and row["model"] == "mono")


def _note_shapes(curves: list[TimeActivityCurve], record: Record, *, is_extrapolated: bool) -> None:
    checks.note_check(record, checks.EXTRAPOLATION, Outcome.WARNED if is_extrapolated else Outcome.PASSED)
    if few := sum(0 < len(set(curve.schedule.hours)) <= 2 for curve in curves):
        reason = f"{few} of {len(curves)} curves have one or two readings, which any curve can follow."
        checks.note_check(record, checks.CURVE_SHAPE, Outcome.NOT_RUN, reason)


def _zero(curve: TimeActivityCurve, options: TiaOptions) -> datetime | None:
    """From the sheet or the user. A date in DICOM is a detail of the patient, and stays there."""
    injected_at, zone = options.reading.injected_at, options.tables.time_zone
    given = injected_at if isinstance(injected_at, datetime) and injected_at.year > 1 else None
    zero = (curve.read and curve.read.zero) or given
    return zero.astimezone(ZoneInfo(zone)) if zero and zero.tzinfo and zone else zero


def _readings(curve: TimeActivityCurve, zero: datetime | None) -> Readings:
    hours, read = curve.schedule.hours.tolist(), curve.read
    readings = Readings(
        hours, curve.values.tolist(), curve.units, dates=[dated(zero, h) for h in hours] if zero else []
    )
    readings = replace(readings, kind=curve.schedule.kind.value)
    if read is None or not hours:
        return readings
    return replace(
        readings, as_read=(read.values / (factor_to(read.units, read.measure) or 1)).tolist(), read_units=read.units
    )


def _warn_of_disagreement(rows: list[Row], record: Record) -> None:
    gaps = {row["region"]: row["tiac_voxel_sum_h"] / row["tiac_h"] - 1 for row in rows if "tiac_voxel_sum_h" in row}
    if apart := sorted((name for name in gaps if abs(gaps[name]) > _DISAGREEMENT), key=lambda name: -abs(gaps[name])):
        named = ", ".join(f"{name} ({gaps[name]:+.0%})" for name in apart[:_MOST_NAMED])
        record.warn(
            f"The map's voxel sum differs from the fit of the region's own curve by over {_DISAGREEMENT:.0%} in "
            f"{len(apart)} region(s), most in {named}. Compare tiac_voxel_sum_h with tiac_h, and check the "
            "registration and the noise there, since dose is computed from the map."
        )
