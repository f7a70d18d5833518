"""The columns of `--release-limit`: when each patient falls below it."""

from datetime import UTC, datetime, timedelta

import numpy as np

from tracermap.dosimetry.time_activity.release import release_times
from tracermap.dosimetry.time_activity.study import Kind, TherapyModel
from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tia.curves import PROBE_UNITS, CurveFit, TimeActivityCurve, by_schedule
from tracermap.pipelines.tia.names import names_organ, names_whole_body
from tracermap.pipelines.tia.options import ReleaseLimit
from tracermap.pipelines.tia.regions import FIELD_OF_VIEW

_OPTION = "--release-limit"


def _limits_for(curves: list[TimeActivityCurve], limit: ReleaseLimit) -> list[float]:
    """The limit on each curve's own scale. It is NaN for a part of the body, and for other units than the limit's."""
    limits = [limit.value / _scale(curve, limit.units) for curve in curves]
    if np.isfinite(limits).any():
        return limits
    if not any(map(_is_of_patient, curves)):
        cause = "it applies to the whole body, and every curve is of a part. Add the whole body's, or leave it out."
    elif limit.units in PROBE_UNITS:
        cause = f"no whole-body curve is a probe's in {limit.units}. Give the limit in the readings' own kind of unit."
    else:
        cause = "a limit in MBq needs the injected activity. Give --activity, or the limit in a probe's own unit."
    raise InputError(_OPTION, cause)


def release_columns(
    curves: list[TimeActivityCurve],
    fits: list[CurveFit],
    zeros: list[datetime | None],
    model: TherapyModel,
    limit: ReleaseLimit,
    record: Record,
) -> list[Row]:
    """`zeros` are the moments that the curves' hours count from, where they are known."""
    is_usable = [fit.status.has_value or bool(curve.unscaled) for curve, fit in zip(curves, fits, strict=True)]
    curves = [curve.unscaled or curve for curve in curves]
    limits = np.array(_limits_for(curves, limit))
    wanted = np.flatnonzero(np.isfinite(limits) & is_usable)
    hours, deviations = np.full((2, len(curves)), np.nan)
    with np.errstate(all="ignore"):
        for members, group in by_schedule([curves[index] for index in wanted]):
            hours[wanted[members]], deviations[wanted[members]] = release_times(model, group, limits[wanted[members]])
    if len(wanted) and np.isnan(hours).all():
        raise InputError(_OPTION, f"{model.title} fits no curve to take a time from. Use the default method, ml.")
    record.step(f"Release is the time at which a whole-body curve falls below {limit.value:g} {limit.units}.")
    if lacking := [c.name for c, own in zip(curves, limits, strict=True) if _is_of_patient(c) and np.isnan(own)]:
        record.warn(
            f"{len(lacking)} curve(s), such as {lacking[0]}, cannot be put in {limit.units}, so have no release."
        )
    if any(curves[index].name == FIELD_OF_VIEW for index in wanted):
        record.warn(
            "The time of release counts only the activity in the field of view. Check that it is the whole body."
        )
    rows: list[Row] = [
        {"release_h": time, "release_sd_h": sd} for time, sd in zip(hours.tolist(), deviations.tolist(), strict=True)
    ]
    if any(zeros):
        for row, zero in zip(rows, zeros, strict=True):
            row["release_at"] = dated(zero, row["release_h"]) if zero and np.isfinite(row["release_h"]) else "n/a"
    return rows


def dated(zero: datetime, hours: float) -> str:
    """To the nearest minute, on the clock of `zero`, which may change for daylight saving."""
    elapsed = timedelta(hours=hours, seconds=30)
    moment = (zero.astimezone(UTC) + elapsed).astimezone(zero.tzinfo) if zero.tzinfo else zero + elapsed
    return f"{moment:%Y-%m-%dT%H:%M}"


def _is_of_patient(curve: TimeActivityCurve) -> bool:
    """A table's curve may be the whole body's without starting early enough to show it. A drawn region is not."""
    if curve.per_ml or curve.schedule.kind is Kind.BLOOD or not len(curve.values):
        return False
    if curve.read is None:
        return curve.name == FIELD_OF_VIEW or (names_whole_body(curve.name) and not names_organ(curve.name))
    return curve.schedule.kind.is_whole_body or not names_organ(curve.read.site)


def _scale(curve: TimeActivityCurve, units: str) -> float:
    """What a value of 1 on the curve is in these units."""
    if not _is_of_patient(curve):
        return np.nan
    if units in PROBE_UNITS:
        return curve.probe_scale if curve.probe_scale and curve.read and curve.read.measure == units else np.nan
    return (curve.injected_mbq or np.nan) if curve.is_fraction else 1.0
