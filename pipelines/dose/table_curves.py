"""The rows of a table that `tia` fitted, as sources of dose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.study import Kind
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.dose.cycles import Cycle
from tracermap.pipelines.dose.limits import REMAINDER, WHOLE_BODY, plain_name
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import Readings

BLOOD, ORGAN = "blood", "organ"
_NAMED_WHOLE_BODY = re.compile(r"(whole|total)_?body|(^|_)wb(_|$)")
"""In MBq without an injected activity, or from release 0.1.0, a curve was not fitted as the whole body."""
_PART_OF_BLOOD = re.compile("plasma|serum")


@dataclass(frozen=True)
class Curve:
    name: str
    kind: str
    """WHOLE_BODY, REMAINDER, BLOOD or ORGAN."""
    per_ml: bool
    integral: Array
    """In MBq·h, and in MBq·h for each GBq injected. Either may be NaN."""
    deviation: Array
    half_life_h: float

    def times(self, factor: float) -> Self:
        return replace(self, integral=self.integral * factor, deviation=self.deviation * factor)


def curves_of(cycle: Cycle, with_mass: set[str], record: Record) -> list[Curve]:
    """A curve that is given a mass is an organ, even if it holds nearly all that was injected."""
    assert cycle.result is not None
    readings: Sequence[Readings | None] = cycle.result.readings or [None] * len(cycle.result.table)
    curves = []
    for row, read in zip(cycle.result.table, readings, strict=True):
        name, key = row["region"], plain_name(row["region"])
        per_ml = (
            read.units.endswith("/mL")
            if read
            else any(row.get(c, 0) > 0 for c in ("tiac_h_per_ml", "tia_mbq_h_per_ml"))
        )
        if key == REMAINDER and not per_ml:
            kind = REMAINDER
        elif Kind(read.kind) is Kind.BLOOD if read else BLOOD in key:
            kind = BLOOD
        elif _NAMED_WHOLE_BODY.search(key) and not per_ml:
            kind = WHOLE_BODY
        else:
            kind = WHOLE_BODY if read and Kind(read.kind).is_whole_body and name not in with_mass else ORGAN
        integral, deviation = _integrals(row, "_per_ml" * per_ml, cycle.injected_mbq or np.nan)
        curves.append(Curve(name, kind, per_ml, integral, deviation, row.get("effective_half_life_h", np.nan)))
    # Plasma is fitted as blood is, but its concentration is not that of whole blood.
    parts = [curve for curve in curves if curve.kind == BLOOD and _PART_OF_BLOOD.search(curve.name.lower())]
    curves = [curve for curve in curves if not any(curve is part for part in parts)]
    if parts:
        record.warn(f"{parts[0].name} is not whole blood, so it gives no dose. Add a curve of whole blood per mL.")
    for kind in (WHOLE_BODY, BLOOD):
        if len(names := [curve.name for curve in curves if curve.kind == kind]) > 1:
            raise InputError(
                cycle.source,
                f"it has several {kind.replace('_', '-')} curves ({', '.join(names[:5])}), and --weight is one "
                "patient's. Choose one with --patient.",
            )
    return curves


def _integrals(row: Row, suffix: str, injected_mbq: float) -> tuple[Array, Array]:
    hours, mbq_h = (row.get(name + suffix, np.nan) for name in ("tiac_h", "tia_mbq_h"))
    if np.isfinite(hours):
        integral = np.array([mbq_h if np.isfinite(mbq_h) else hours * injected_mbq, 1000 * hours])
        return integral, integral * row.get(f"tiac_sd_h{suffix}", np.nan) / (hours or np.nan)
    scale = np.array([1, 1000 / injected_mbq])
    return scale * mbq_h, scale * row.get(f"tia_sd_mbq_h{suffix}", np.nan)
