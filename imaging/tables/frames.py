"""A PET table's frames, from their starts and ends or from one time for each."""

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.elapsed import elapsed_seconds, has_colons

FRAME_ROLES = ("start", "end", "duration", "mid", "elapsed", "time", "nominal")
_LATEST_START_S = 5 * 3600
"""A first frame at 10:00:00 is timed by the clock."""
_WEIGHTS = {"start": (1, 0), "end": (0, 1), "duration": (-1, 1), "mid": (0.5, 0.5)}
"""Each column of times is a weighted sum of a frame's start and end."""
_ROUNDING, _ROUNDING_S = 0.12, 0.65
"""The share, or the seconds, by which times that are rounded to 0.01 min may make a frame's length differ."""


def frame_times(sheet: Sheet, sidecar: Sidecar) -> dict[str, Array]:
    """Seconds, by role: `start`, `end`, `duration`, `mid` or, where the heading does not say which, `time`."""
    found = {role: column for role in FRAME_ROLES[:4] if (column := sheet.first(role))}
    if len(found) < 2 and "mid" not in found and (column := sheet.first(*FRAME_ROLES[4:])):
        found["time"] = column
    if not found:
        raise sheet.not_understood("it has no frame_start and frame_end, nor a time column", "frame_start [s]")
    shared = next(filter(None, (c.stated_units(sidecar) for c in found.values())), sidecar.get("TimeUnits"))
    used, spare = list(found.items())[:2], list(found.items())[2:]
    times = {role: _seconds(sheet, role, column, column.stated_units(sidecar) or shared) for role, column in used}
    if (untimed := np.isnan(list(times.values())).any(axis=0)).any():
        raise sheet.error(int(np.argmax(untimed)), "the frame has no times. Correct it, or delete the row.")
    _check_clock_and_unit(sheet, used[0][1], list(times.values()), has_unit=shared is not None)
    for role, column in spare:
        if units := column.stated_units(sidecar):
            _require_agreement(sheet, times, role, _seconds(sheet, role, column, units))
    return times


def _check_clock_and_unit(sheet: Sheet, first: Column, times: list[Array], *, has_unit: bool) -> None:
    latest, steps = np.nanmax(times), np.diff(np.unique(times[0]))
    if has_colons(first) and np.nanmin(times[0]) > _LATEST_START_S and first.role != "elapsed":
        raise InputError(sheet.source, "its frames are timed by the clock. Give their times since the injection.")
    if not has_unit and not has_colons(first) and len(steps) >= 5 and latest <= 300 and steps.min() <= 1:
        raise InputError(
            sheet.source,
            f"read as seconds, its frames end after {latest:g} s. State their unit, as in frame_start [min] or [s].",
        )


def _require_agreement(sheet: Sheet, times: dict[str, Array], role: str, stated: Array) -> None:
    """Of a third column of times. A middle may be weighted for decay, and any may be rounded."""
    start, end = _solved(times)
    if (apart := np.abs(np.array(_WEIGHTS[role]) @ [start, end] - stated) > 0.25 * np.abs(end - start) + 3).any():
        raise sheet.error(int(np.argmax(apart)), f"the frame's {role} contradicts its other times. Correct one.")


def _solved(times: dict[str, Array]) -> Array:
    return np.asarray(np.linalg.inv([_WEIGHTS[role] for role in times]) @ np.array(list(times.values())))


def _seconds(sheet: Sheet, role: str, column: Column, units: str | None) -> Array:
    seconds = elapsed_seconds(sheet, column, units or "s", "mm:ss")
    sheet.account.meanings[column.title] = sheet.account.meanings[column.title].replace("time", f"frame {role}")
    return seconds


def frame_limits(sheet: Sheet, times: dict[str, Array]) -> tuple[Array, Array] | None:
    """Starts and ends, or None where the times do not tell them."""
    if len(times) == 1:
        ((role, values),) = times.items()
        order = np.arange(len(values)) if role == "duration" else np.argsort(values, kind="stable")
        found = _edges(role, values[order])
        if found is None:
            return None
        sheet.account.note(f"Its times are the {found[0]} of frames that follow one another.")
        place = np.argsort(order)
        return found[1][:-1][place], found[1][1:][place]
    if "time" in times and (times := _with_place_in_frame(times)) == {}:
        return None
    start, end = _solved(times)
    if not np.all(end > start):
        raise sheet.error(int(np.argmin(end > start)), "the frame ends before it starts. Correct it.")
    return start, end


def _with_place_in_frame(times: dict[str, Array]) -> dict[str, Array]:
    """Whether a column that is only headed `time` holds starts, middles or ends. Empty if nothing tells."""
    (role, other), (_, time) = times.items()
    if role != "duration":
        known = {"start": "end", "end": "start"}[role]
        is_edge = np.allclose(*((time[:-1], other[1:]) if role == "start" else (time[1:], other[:-1])))
        return {role: other, known if is_edge else "mid": time}
    if len(time) < 2 or not np.all(other > 0):
        return {}
    misfit = {}
    for place, share in (("start", 0), ("mid", 0.5), ("end", 1)):
        start = time - share * other
        if np.median(np.abs(start[1:] - (start + other)[:-1]) / other[1:]) < _ROUNDING:
            misfit[place] = np.abs(start[1:] - (start + other)[:-1]).sum(), abs(start[0]) / other[0]
    fitting = [place for place, (gaps, _) in misfit.items() if gaps <= 1.5 * min(misfit.values())[0] + 1e-6]
    fitting = fitting if len(fitting) == 1 else [place for place in fitting if misfit[place][1] < _ROUNDING]
    return {fitting[0]: time, role: other} if fitting else {}


def begins_with_origin(times: dict[str, Array]) -> bool:
    """Whether the first row is only a point at time zero, as plotting and kinfitr want one."""
    if len(columns := list(times.values())) > 1:
        return all(each[0] == 0 for each in columns) and len(columns[0]) > 1
    return columns[0][0] == 0 and bool(times.keys() & {"mid", "end"} or _are_middles_from_zero(columns[0][1:]))


def _are_middles_from_zero(time: Array) -> bool:
    edges = _around_middles(time, certain=False) if len(time) > 2 and np.all(np.diff(time) > 0) else None
    if edges is None or edges[0] != 0:
        return False
    return bool(np.mean(np.abs(np.diff(np.log(np.diff(edges)))) < _ROUNDING) > 0.4)  # many lengths repeat


def _edges(role: str, time: Array) -> tuple[str, Array] | None:
    """What the times are, and the edges of the frames."""
    if role == "duration":
        return ("lengths", np.r_[0, np.cumsum(time)]) if np.all(time > 0) else None
    steps = np.diff(time)
    if len(time) < 3 or not np.all(steps > 0):
        return None
    if role == "time" and time[0] == 0 and _are_middles_from_zero(time[1:]):
        return None  # the first row is no frame, and yet it has values
    if role in ("mid", "time") and time[0] != 0 and (edges := _around_middles(time, certain=role == "mid")) is not None:
        return "middles", edges
    if role == "start" or (role == "time" and time[0] == 0):
        # Nothing but the habit of repeating a frame's length tells the last one's.
        is_repeated = abs(steps[-1] / steps[-2] - 1) < _ROUNDING
        return ("starts", np.r_[time, time[-1] + steps[-1]]) if is_repeated else None
    if role in ("end", "time") and abs(time[0] / steps[0] - 1) < _ROUNDING:
        return "ends", np.r_[0, time]
    return None


def _around_middles(middles: Array, *, certain: bool) -> Array | None:
    """A scan's frames come in runs of one length. Edges from a wrong start make the lengths swing to and fro."""
    steps = np.diff(middles)
    found: list[tuple[int, int, Array]] = []
    for first in (0.0, round(middles[0] - steps[0] / 2, 6)):
        for length_of in (_as_written, _in_round_seconds, _as_the_next):
            edges = [first]
            for middle, step in zip(middles.tolist(), [*steps.tolist(), 0.0], strict=True):
                edges.append(edges[-1] + length_of(middle - edges[-1], step))
            if (lengths := np.diff(edges)).min() <= 0:
                continue
            changes = np.diff(np.log(lengths))
            # Without a start at zero, only fewer changes of length show that these are not starts or ends.
            is_plainer = np.sum(np.abs(changes) > _ROUNDING) < np.sum(np.abs(np.diff(np.log(steps))) > _ROUNDING)
            falls = changes < -_ROUNDING
            is_sound = falls.sum() <= 1 + (len(middles) > 12) and not falls[-1]
            if is_sound and (first == 0 or certain or is_plainer):
                found.append((int(np.sum(np.abs(changes) > 1e-4)), len(found), np.array(edges)))
    return min(found)[2] if found else None


def _as_written(half: float, step: float) -> float:
    """A frame's length, from the time between its start and its middle, and that from its middle to the next."""
    return 2 * half


def _in_round_seconds(half: float, step: float) -> float:
    return next((n for unit in (5, 1) if abs((n := unit * round(2 * half / unit)) - 2 * half) < _ROUNDING_S), 2 * half)


def _as_the_next(half: float, step: float) -> float:
    return half + step / 2 if abs(2 * half - step) < _ROUNDING * step else 2 * half
