"""A therapy run's result, from its curves and its prepared model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from tracermap.dosimetry.time_activity.regional import fit_regions
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Timeline
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.results.base import Delivery
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import count_statuses, status_columns
from tracermap.pipelines.results.tia import Readings, TiaImageDetails, TiaResult
from tracermap.pipelines.running import attributed_to
from tracermap.pipelines.tia.comparison import curve_plots
from tracermap.pipelines.tia.curves import TimeActivityCurve, fit_each
from tracermap.pipelines.tia.rows import curve_row

_MOSTLY_EXTRAPOLATED = 0.5


@dataclass(frozen=True)
class FromScans:
    """What scans add to a result."""

    layers: Mapping[str, Map] = field(default_factory=dict)
    tables: Mapping[str, list[Row]] = field(default_factory=dict)
    columns: list[Row] = field(default_factory=list)
    details: TiaImageDetails | None = None
    statuses: list[Status] = field(default_factory=list)
    """What qualifies each region's value, whatever its fit."""


def tia_result(
    curves: list[TimeActivityCurve],
    timeline: Timeline,
    model: TherapyModel,
    method: Method,
    scans: FromScans,
    delivery: Delivery,
    record: Record,
) -> TiaResult:
    with attributed_to(timeline.facts.source):
        fits = fit_each(curves, partial(fit_regions, model), model.study.decay_rate)
    more = scans.columns or [{}] * len(curves)
    rows = [curve_row(curve, fit, model, method.name, own) for curve, fit, own in zip(curves, fits, more, strict=True)]
    for row, status in zip(rows, scans.statuses, strict=False):
        if Status(row["status"]).has_value and (status is Status.CUT_OFF or not row["status"]):
            row.update(status_columns(status))
    counts = count_statuses(scans.layers, "curves", rows, record)
    if uncertain := [row["region"] for row in rows if row.get("extrapolated", 0) > _MOSTLY_EXTRAPOLATED]:
        record.warn(
            f"Over half of the integral lies beyond the last reading for {len(uncertain)} curve(s), such as "
            f"{uncertain[0]}. A later reading would settle it."
        )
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
        readings=[Readings(curve.schedule.hours.tolist(), curve.values.tolist(), curve.units) for curve in curves],
        plots=curve_plots(curves, (model, fits), method, rows) if delivery.report else [],
        image=scans.details,
    )
