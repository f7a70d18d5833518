"""The rows of a table that `tia` fitted, as sources of dose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.dose.cycles import Cycle
from tracermap.pipelines.dose.limits import REMAINDER, WHOLE_BODY, plain_name
from tracermap.pipelines.results.tia import Readings

BLOOD, ORGAN = "blood", "organ"
_NAMED_WHOLE_BODY = re.compile(r"(whole|total)_?body|(^|_)wb(_|$)")
_NAMED_ORGAN = re.compile(r"liver|thyroid|kidney|spleen|lung|lesion|tumou?r|lobe|remnant|stomach|bladder")
_NEARLY_ALL, _SOON_H = 0.75, 6.0
"""An unnamed curve that holds this much so soon is the whole body's, as `tia` has it."""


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


def curves_of(cycle: Cycle, with_mass: set[str]) -> list[Curve]:
    """A curve that is given a mass is an organ, whatever it holds."""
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
        starts_whole = read and read.units == "FIA" and read.values[:1] > [_NEARLY_ALL] and read.hours[0] <= _SOON_H
        looks_whole = starts_whole or cycle.result.record.options.get("kind") == "whole-body"
        if per_ml:
            kind = BLOOD if BLOOD in key and name not in with_mass else ORGAN
        elif key == REMAINDER:
            kind = REMAINDER
        elif name in with_mass or _NAMED_ORGAN.search(key):
            kind = ORGAN
        else:
            kind = WHOLE_BODY if _NAMED_WHOLE_BODY.search(key) or looks_whole else ORGAN
        integral, deviation = _integrals(row, "_per_ml" * per_ml, cycle.injected_mbq or np.nan)
        curves.append(Curve(name, kind, per_ml, integral, deviation, row.get("effective_half_life_h", np.nan)))
    for kind in (WHOLE_BODY, BLOOD):
        if len(names := [curve.name for curve in curves if curve.kind == kind]) > 1:
            raise InputError(
                cycle.source,
                f"it has several {kind.replace('_', '-')} curves ({', '.join(names[:5])}), and --weight is one "
                "patient's. Run tia on a table with one of them.",
            )
    return curves


def _integrals(row: Row, suffix: str, injected_mbq: float) -> tuple[Array, Array]:
    hours, mbq_h = (row.get(name + suffix, np.nan) for name in ("tiac_h", "tia_mbq_h"))
    if np.isfinite(hours):
        integral = np.array([mbq_h if np.isfinite(mbq_h) else hours * injected_mbq, 1000 * hours])
        return integral, integral * row.get(f"tiac_sd_h{suffix}", np.nan) / (hours or np.nan)
    scale = np.array([1, 1000 / injected_mbq])
    return scale * mbq_h, scale * row.get(f"tia_sd_mbq_h{suffix}", np.nan)
