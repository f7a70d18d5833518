"""The readings of a therapy table, net of their background and with opposite views combined."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.account import NOT_USED, listed
from tracermap.imaging.tables.columns import Column, Sheet
from tracermap.imaging.tables.headings import role_of
from tracermap.imaging.tables.series import require_distinct
from tracermap.imaging.units import concentration, factor_to, parse_unit

PROBES = ("cps", "uSv/h")
MEASURES = ("FIA", "FIA/mL", "MBq", "MBq/mL", *PROBES)
"""What readings are converted to. A probe's mean something only relative to the first."""
_READ_AS = {measure: measure for measure in MEASURES}
_READ_AS |= {"FIA/g": "FIA/mL", "MBq/g": "MBq/mL", "counts/s": "cps", "counts": "counts", "uGy/h": "uSv/h"}
_VIEWS = ("anterior", "posterior")
_WORDS = (*_VIEWS, "background", "net", "filler")
_LEVEL = 1.5
"""A background varies by less than this factor."""
_COUNTED_FOR = re.compile(r"\b([1-9]\d*) ?(s|sec|min)\b", re.IGNORECASE)
_COMBINED = re.compile(r"geo(metric)?_?mean|gm|mean|average")


@dataclass(frozen=True, eq=False)
class Part:
    """A column of readings, and what its heading says of it."""

    column: Column
    values: Array
    measure: str
    units: str
    of: str
    """The heading's words that name the curve."""
    view: str = ""
    is_background: bool = False
    is_net: bool = False


def measure_of(units: str | None) -> tuple[str, float] | None:
    """What readings in these units measure, and their factor. A bare % is of the injected activity."""
    units = {"%": "%IA", "percent": "%IA", "fraction": "FIA"}.get((units or "").lower(), units)
    return next(((measure, f) for target, measure in _READ_AS.items() if (f := factor_to(units, target))), None)


def read_parts(sheet: Sheet, columns: list[Column], sidecar: Sidecar, units: str | None, *, long: bool) -> list[Part]:
    stated = {column: column.stated_units(sidecar) for column in columns}
    measured = [column for column in columns if measure_of(stated[column])]
    for column in columns:
        if column not in measured and parse_unit(stated[column] or "") and (measured or units):
            sheet.use(column, NOT_USED)  # a volume, a mass or a dose
    columns = [c for c in columns if c in measured or not (parse_unit(stated[c] or "") and (measured or units))]
    if long and measured:  # a long table may carry anything beside its readings
        columns = [c for c in columns if c in measured or any(_described(c.name)[1:3])]
    if {column.decay == "injection" for column in columns} == {True, False}:
        columns = _without_corrected(sheet, columns)
    require_distinct(sheet, [column.name for column in columns])
    parts = []
    for column in columns:
        of, view, is_background, is_net = _described(column.name)
        if column in measured and role_of(column.name, ("surroundings",)):  # without a unit, `room` is its number
            of, is_background = "", True
        if view and of and concentration(stated[column]):  # anatomy is anterior or posterior too
            of, view = column.name.lower(), ""
        beside = stated[measured[0]] if measured and (view or is_background) else None
        own = units or stated[column] or sidecar.get("Units") or beside
        if (found := measure_of(own)) is None:
            cause = (
                f"the units {own!r} of {column.name!r} are not known" if own else f"column {column.name!r} has no units"
            )
            raise sheet.not_understood(
                f"{cause}. Put MBq, FIA, %IA, kBq/mL, %ID/g, cps or uSv/h in its header, or give --units", "ignore"
            )
        values = sheet.readings(column, own) * found[1]
        if found[0] == "counts" and (timed := _COUNTED_FOR.search(column.name)) and (per := factor_to(timed[2], "s")):
            values, found = values / (int(timed[1]) * per), ("cps", 1)
        parts.append(Part(column, values, found[0], str(own), of, view, is_background, is_net))
    return _as_rates(sheet, parts)


def _without_corrected(sheet: Sheet, columns: list[Column]) -> list[Column]:
    """Where a curve stands both as measured and corrected for decay, the first is used."""
    measured = [column for column in columns if column.decay != "injection"]
    keys = {column.key for column in measured}
    for column in columns:
        if (
            column.decay == "injection"
            and column.key not in keys
            and not role_of(column.name, ("value",))
            and "decay" not in column.key
        ):
            raise sheet.not_understood("only some of its curves are corrected for decay", "ignore")
        sheet.use(column, NOT_USED)
    return measured


def _described(name: str) -> tuple[str, str, bool, bool]:
    """What a heading is of, its view, and whether it is a background or is already net of one."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower().replace("back ground", "bkg"))
    roles = [role_of(word.rstrip("0123456789"), _WORDS) for word in words]
    telling = [role for role in roles if role not in ("filler", "background", "net")]
    view = next((role for role in telling[-1:] + telling[:1] if role in _VIEWS), "")
    is_net = "net" in roles and ("background" in roles or any(word.startswith("net") for word in words))
    of = " ".join(
        word for word, role in zip(words, roles, strict=True) if role is None or (role in _VIEWS and role != view)
    )
    return of, view or "", "background" in roles and not is_net, is_net


def _as_rates(sheet: Sheet, parts: list[Part]) -> list[Part]:
    """Counts become rates by the time for which they were counted."""
    counts = [part for part in parts if part.measure == "counts"]
    timers = [c for c in sheet.with_role("duration", None) if c.role or factor_to(c.units, "s")] if counts else []
    if not timers:
        if counts and any(part.measure == "cps" for part in parts):
            raise sheet.not_understood("it has counts beside count rates, and no counting time", "duration [s]")
        if counts:
            sheet.account.note("Every reading was taken to be counted for the same time.")
        return [replace(part, measure="cps") if part in counts else part for part in parts]
    # The background is often counted for longer.
    by_kind = {_described(column.name)[2]: column for column in timers}
    if len(by_kind) < len(timers) or False not in by_kind or by_kind[False].role is None:
        raise sheet.not_understood("it has counts, and a column that may be their counting time", "duration [s]")
    seconds = {is_background: _counting_seconds(sheet, column) for is_background, column in by_kind.items()}
    return [
        replace(p, values=p.values / seconds.get(p.is_background, seconds[False]), measure="cps") if p in counts else p
        for p in parts
    ]


def _counting_seconds(sheet: Sheet, column: Column) -> Array:
    if (factor := factor_to(column.units, "s")) is None:
        raise sheet.not_understood(f"column {column.name!r} has no unit of time", "duration [s]")
    seconds = sheet.numbers(replace(column, cells=column.filled_down)) * factor
    if not np.all(seconds > 0):
        raise sheet.error(int(np.argmin(seconds > 0)), "it has no counting time above zero. Correct it.")
    sheet.use(column, "counting time", column.units)
    return seconds


def view_in(cell: str) -> str | None:
    """For a label that only says which view a row is, or that it is the background."""
    of, view, is_background, _ = _described(cell)
    return None if of or not (view or is_background) else "background" if is_background else view


def from_rows(parts: list[Part], views: list[str | None], first_of: Array) -> list[Part]:
    """Views and backgrounds that have rows of their own. `first_of` is the first row of each row's measurement."""
    found = []
    for view in dict.fromkeys(views):
        rows = np.flatnonzero([each == view for each in views])
        for part in parts:
            values = np.full(len(views), np.nan)
            values[first_of[rows] if view in _VIEWS else rows] = part.values[rows]
            own_view = view if view in _VIEWS else part.view
            found.append(replace(part, values=values, view=own_view or "", is_background=view == "background"))
    return found


def net_curves(sheet: Sheet, parts: list[Part], patients: dict[str, Array], times: Array) -> dict[str, Part]:
    """By name. Opposite views are combined by their geometric mean."""
    backgrounds = [part for part in parts if part.is_background]
    curves: dict[tuple[str, ...], list[Part]] = {}
    for part in parts:
        if not part.is_background:
            curves.setdefault((part.of,) if part.view else (part.of, part.column.name), []).append(part)
    if any(len(views) > 1 for views in curves.values()):
        for key in [key for key in curves if len(key) > 1 and _COMBINED.fullmatch(key[0].replace(" ", "_"))]:
            sheet.use(curves.pop(key)[0].column, f"{NOT_USED}: it follows from the views")
    if not curves:
        raise sheet.not_understood("it has no column of readings", "kidney [MBq]")
    _refuse_unnamed_background(sheet, [views[0] for views in curves.values()], backgrounds)
    result, unused = {}, {part.column for part in backgrounds}
    for views in curves.values():
        if len(views) > 1 and sorted(part.view for part in views) != list(_VIEWS):
            raise sheet.not_understood(f"it has several columns for the {views[0].view} view", "ignore")
        net = []
        for part in views:
            background = None if part.is_net else _background_of(sheet, part, backgrounds, is_only=len(curves) == 1)
            if {each.measure for each in [*views, background or part]} != {part.measure}:
                raise InputError(
                    sheet.source,
                    f"the views and background of {part.column.name!r} are in different units. Use one unit.",
                )
            net.append(part.values - (_held(sheet, background.values, patients, times) if background else 0))
            unused -= {background.column} if background else set()
            what = f"{part.view} view" if len(views) > 1 else "readings"
            sheet.use(part.column, f"{what}, less the background" if background else what, part.units)
        name = views[0].column.name if len(views) == 1 else _shared_words(*(part.column.name for part in views))
        result[name] = replace(views[0], values=net[0] if len(net) == 1 else _geometric_mean(sheet, *net))
    for column in unused:
        if not all(part.is_net for views in curves.values() for part in views):
            raise sheet.not_understood(
                f"it is not clear which curve {column.name!r} is the background of", "background"
            )
        sheet.use(column, f"{NOT_USED}: the readings are net")
    return result


def _refuse_unnamed_background(sheet: Sheet, parts: list[Part], backgrounds: list[Part]) -> None:
    """Whatever it is called, a probe's column that stays level under one that falls is no curve."""
    probes = [part for part in parts if part.measure in PROBES and np.isfinite(part.values).any()]
    if backgrounds or len(probes) < 2:
        return
    lowest, highest = (choose(probes, key=lambda part: np.nanmax(part.values)) for choose in (min, max))
    (low, high), (least, most) = ((np.nanmin(part.values), np.nanmax(part.values)) for part in (lowest, highest))
    if not lowest.view and high < _LEVEL * low and most > _LEVEL * max(least, high):
        raise sheet.not_understood(f"{lowest.column.name!r} stays level, so it may be the background", "background")


def _background_of(sheet: Sheet, part: Part, backgrounds: list[Part], *, is_only: bool) -> Part | None:
    """The one whose heading is most particular to these readings."""
    in_view = [each for each in backgrounds if each.view in ("", part.view)]
    fitting = [each for each in in_view if set(each.of.split()) <= set(part.of.split())] or in_view * is_only
    ranks = [(len(each.of.split()), bool(each.view)) for each in fitting]
    if not fitting:
        return None
    if ranks.count(max(ranks)) > 1:
        raise sheet.not_understood(f"several columns could be the background of {part.column.name!r}", "ignore")
    chosen = fitting[ranks.index(max(ranks))]
    if chosen.column is not part.column:
        sheet.use(chosen.column, "background", chosen.units)
    return chosen


def _held(sheet: Sheet, values: Array, patients: dict[str, Array], times: Array) -> Array:
    """A patient's background holds until their next one is measured."""
    filled, when = np.zeros(len(values)), np.nan_to_num(times, nan=-np.inf)
    for rows in patients.values():
        known = rows[np.isfinite(values[rows])]
        if len(known := known[np.argsort(when[known], kind="stable")]):
            filled[rows] = values[known[np.maximum(np.searchsorted(when[known], when[rows], "right") - 1, 0)]]
        else:
            sheet.account.warn("Some patients have no background, so none was subtracted for them.")
    return np.asarray(np.where(np.isfinite(values), values, filled))


def _geometric_mean(sheet: Sheet, one: Array, other: Array) -> Array:
    if len(lone := np.flatnonzero(np.isfinite(one) != np.isfinite(other))):
        sheet.account.warn(
            f"Left out, since one of the two views is missing: line {listed([sheet.lines[n] for n in lone])}."
        )
    # At background level a view may be negative, and then only the plain mean is defined.
    return np.asarray(np.where((one > 0) & (other > 0), np.sqrt(np.abs(one * other)), (one + other) / 2))


def _shared_words(name: str, other: str) -> str:
    """The name of a pair of views."""
    kept = (word for word in re.split(r"[\s_.:-]+", name) if not role_of(word, _VIEWS))
    words = " ".join(kept).strip()
    return words if _described(name)[0] and _described(other)[0] else ""
