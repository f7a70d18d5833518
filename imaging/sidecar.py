"""BIDS JSON sidecars: finding them, and reading and writing what they say of timing and units."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging import nuclides
from tracermap.imaging.dates import on_clock, parse_moment, time_of_day_apart
from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.text import read_text
from tracermap.imaging.timeline import SAME_DECAY, Correction, Decay, Isotope, Timeline, implied_reference
from tracermap.imaging.units import factor_to

Sidecar = dict[str, Any]
_NEAR_INJECTION_S = 600
_DECAY_FACTORS = ("DecayCorrectionFactor", "DecayFactor")
"""BIDS's key and dcm2niix's."""
_SCANNER_LEAD_S = 45
"""Curators move time zero to the injection and leave the factors: by up to 35 s in BIDS's own example pet002."""


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z0-9+]+)", stem(path)))


def tracer_name(sidecar: Sidecar, source: str) -> str:
    """From BIDS's key, from the DICOM one that converters copy, or from the file's name. Empty if none states it."""
    stated = [sidecar.get("TracerName"), sidecar.get("Radiopharmaceutical"), entities(Path(source)).get("trc")]
    return next((name.strip() for name in stated if isinstance(name, str) and name.strip() not in ("", "n/a")), "")


def inherited(path: Path, ending: str) -> list[Path]:
    """The files, such as `*pet.json`, that apply to `path` by BIDS inheritance, the most general first."""
    folders = list(path.absolute().parents[:5])
    depth = next((n for n, folder in enumerate(folders) if (folder / "dataset_description.json").exists()), 0)
    own = entities(path).items()
    found = []
    for folder in reversed(folders[: depth + 1]):
        files = [*folder.glob(ending), *(file for file in folder.glob(f"*_{ending}") if entities(file))]
        found += sorted((file for file in files if entities(file).items() <= own), key=lambda f: len(entities(f)))
    return found if own else []


def read_sidecars(path: Path, also: str | None = None, base: Sequence[Path] = ()) -> tuple[Sidecar, list[Path]]:
    """All that applies to a file, and the sidecars that said it. `also` names another suffix to inherit from.

    The `base` sidecars are read first, so that the file's own have the last word.
    """
    suffixes = [suffix for suffix in (also, stem(path).rpartition("_")[2]) if suffix]
    files = [file for suffix in suffixes for file in inherited(path, f"{suffix}.json")]
    own = path.absolute().with_name(f"{stem(path)}.json")
    files = list(dict.fromkeys([*base, *files, *[own] * own.is_file()]))
    merged: Sidecar = {}
    for file in files:
        merged |= {key: value for key, value in read_json(file).items() if value is not None or key not in merged}
    return merged, files


def read_json(path: Path) -> Sidecar:
    try:
        content = json.loads(read_text(path), strict=False)
    except (json.JSONDecodeError, RecursionError) as error:
        where = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else "nested too deeply"
        raise InputError(path, f"it is not valid JSON ({where}). Correct it; a backslash must be doubled.") from None
    if not isinstance(content, dict):
        raise InputError(path, "it is not a JSON object. Write its settings between braces.")
    return content


def numbers(sidecar: Sidecar, key: str, source: object) -> Array | None:
    if sidecar.get(key) in (None, "n/a", ""):
        return None
    try:
        values = np.atleast_1d(np.array(sidecar[key], float))
    except (TypeError, ValueError, OverflowError):
        values = np.array([np.nan])
    if not values.size or not np.isfinite(values).all():
        raise InputError(source, f"{key} in its sidecar is not a number or a list of numbers. Correct the sidecar.")
    return values


def number(sidecar: Sidecar, key: str, source: object) -> float | None:
    values = numbers(sidecar, key, source)
    return None if values is None else float(values.flat[0])


def blood_clock(sidecar: Sidecar, source: object) -> float:
    """The injection on the clock of the study's blood files. Our own key keeps it where we have moved TimeZero."""
    return (
        number(sidecar, "BloodInjectionStart" if "BloodInjectionStart" in sidecar else "InjectionStart", source) or 0.0
    )


def injected_activity(sidecar: Sidecar, source: object) -> float | None:
    factor = factor_to(str(sidecar.get("InjectedRadioactivityUnits")), "Bq")
    value = number(sidecar, "InjectedRadioactivity", source)
    return value * factor if factor and value and value > 0 else None


def read_timeline(sidecar: Sidecar, source: str, shape: tuple[int, ...]) -> Timeline:
    """`shape` is (frames, slices). The `Slice…` and `FrameDecay…` keys are our own, for what BIDS cannot say."""
    timeline = Timeline.of(
        source,
        _clock(sidecar.get("TimeZero") or sidecar.get("SeriesTime")),  # dcm2niix counts from the series' time
        _per_frame(sidecar, source, shape, "frame times", "SliceTimesStart", "FrameTimesStart"),
        _per_frame(sidecar, source, shape, "frame durations", "SliceDuration", "FrameDuration"),
        Fact(number(sidecar, "InjectionStart", source), "InjectionStart", "its sidecar has no InjectionStart"),
        read_correction(sidecar, source, shape),
        _isotope(sidecar, source),
    )
    return _checked_against_factors(timeline, sidecar)


def _checked_against_factors(timeline: Timeline, sidecar: Sidecar) -> Timeline:
    """The decay factors that were applied tell the reference too. Where they and SeriesTime agree, they are right."""
    key = next((key for key in _DECAY_FACTORS if sidecar.get(key) is not None), _DECAY_FACTORS[0])
    stated = timeline.injection if timeline.decay is Decay.INJECTION else timeline.decay_time
    if stated is None or timeline.start is None:
        return timeline
    factor = _per_frame(sidecar, timeline.facts.source, timeline.start.shape, "decay factors", key).value
    if (implied := implied_reference(factor, timeline.start, timeline.duration, timeline.half_life)) is None:
        return timeline

    def is_implied(when: Array | float) -> bool:
        return bool(np.median(np.abs(implied - when)) < max(SAME_DECAY / timeline.decay_rate, _SCANNER_LEAD_S))

    if is_implied(stated):
        return timeline
    series = _clock(sidecar.get("SeriesTime")) if str(sidecar.get("DecayCorrection")).upper() == "START" else None
    if series and timeline.zero and is_implied(when := time_of_day_apart(series, timeline.zero)):
        facts = timeline.facts.overriding("decay reference", f"SeriesTime, which {key} confirms", timeline.decay_text)
        return replace(timeline, facts=facts, decay_time=np.full(timeline.start.shape, when))
    apart = np.median(implied - stated)
    problem = f"{key} in its sidecar puts the decay reference {apart:+.0f} s from the one that it states"
    facts = timeline.facts.noting({"decay reference": Fact(None, key, problem)})
    return replace(timeline, facts=facts, decay=None, decay_time=None)


def _per_frame(sidecar: Sidecar, source: str, shape: tuple[int, ...], fact: str, *keys: str) -> Fact[Array]:
    key = next((key for key in keys if sidecar.get(key) is not None), keys[-1])
    if (values := numbers(sidecar, key, source)) is None:
        problem = f"its sidecar has no {key}" if sidecar else f"it has no JSON sidecar to give its {fact}"
        return Fact(None, problem=problem)
    if values.shape not in (shape[:1], shape):
        return Fact(None, problem=f"it has {shape[0]} frame(s), but {key} in its sidecar lists {len(values)}")
    return Fact(np.broadcast_to(values.reshape(shape[0], -1), shape), key)


def read_correction(sidecar: Sidecar, source: str, shape: tuple[int, ...]) -> Fact[Correction]:
    corrected, stated = sidecar.get("ImageDecayCorrected"), str(sidecar.get("DecayCorrection", "")).upper()
    reference, origin = number(sidecar, "ImageDecayCorrectionTime", source), "ImageDecayCorrected and its Time"
    if "FrameDecayCorrectionTime" in sidecar:
        times = _per_frame(sidecar, source, shape, "decay reference", "FrameDecayCorrectionTime")
        return Fact(None if times.value is None else Correction(Decay.TIME, times.value), times.origin, times.problem)
    if str(corrected).lower() == "false" or (corrected is None and stated == "NONE"):
        return Fact(Correction(Decay.NONE), origin)
    if stated == "ADMIN":  # dcm2niix's time for it can be a day out
        return Fact(Correction(Decay.INJECTION), "DecayCorrection")
    if str(corrected).lower() == "true" and reference is not None:
        return Fact(Correction(Decay.TIME, np.full(shape, reference)), origin)
    return Fact(None, problem=f"no sidecar gives its decay reference ({origin})")


def _isotope(sidecar: Sidecar, source: str) -> Fact[Isotope]:
    half_life = max(number(sidecar, "RadionuclideHalfLife", source) or 0, 0)
    named, origin = (
        nuclides.by_name(str(sidecar.get("TracerRadionuclide"))),
        "TracerRadionuclide or RadionuclideHalfLife",
    )
    nuclide = named or (nuclides.by_half_life(half_life) if half_life else None)
    if nuclide is None:
        return Fact(Isotope(None, half_life) if half_life else None, origin)
    agrees = abs(half_life / nuclide.half_life - 1) < 0.02
    return Fact(Isotope(nuclide.name, half_life if agrees else nuclide.half_life), origin)


def _clock(time: object) -> datetime | None:
    try:
        return on_clock(parse_moment(str(time), "a sidecar"), None) if time else None
    except InputError:
        return None


def describe_timeline(timeline: Timeline, zero: float | None = None) -> Sidecar:
    """The inverse of `read_timeline`. By default zero is the injection if the scan starts near it, else the scan."""
    start, duration = timeline.frames()
    if zero is None:
        near = timeline.injection is not None and abs(start.min() - timeline.injection) <= _NEAR_INJECTION_S
        zero = timeline.injected() if near else float(start.min())

    def seconds(values: Any) -> Any:
        return np.round(values, 3).tolist()

    sidecar: Sidecar = {
        "ScanStart": seconds(start.min() - zero),
        "FrameTimesStart": seconds(start.min(axis=1) - zero),
        "FrameDuration": seconds((start + duration).max(axis=1) - start.min(axis=1)),
    }
    if np.ptp(start, axis=1).any() or np.ptp(duration, axis=1).any():
        sidecar |= {"SliceTimesStart": seconds(start - zero), "SliceDuration": seconds(duration)}
    if timeline.zero is not None:
        clock = timeline.zero + timedelta(seconds=zero)
        sidecar["TimeZero"] = clock.strftime("%H:%M:%S")
    if timeline.injection is not None:
        sidecar["InjectionStart"] = seconds(timeline.injection - zero)
    if timeline.half_life is not None:
        sidecar["RadionuclideHalfLife"] = timeline.half_life
    if timeline.nuclide is not None:
        sidecar["TracerRadionuclide"] = timeline.nuclide.replace("-", "")
    if timeline.decay is None:
        raise timeline.facts.missing("decay reference")
    times = timeline.decay_time
    sidecar["ImageDecayCorrected"] = timeline.decay is not Decay.NONE
    if timeline.decay is not Decay.INJECTION:
        sidecar["ImageDecayCorrectionTime"] = 0.0  # BIDS requires it also where there is no such time
    if timeline.decay is Decay.INJECTION:
        sidecar["DecayCorrection"] = "ADMIN"
        if timeline.injection is not None:
            sidecar["ImageDecayCorrectionTime"] = sidecar["InjectionStart"]
    elif times is not None and np.ptp(times) > 0.01:
        sidecar |= {"ImageDecayCorrected": False, "FrameDecayCorrectionTime": seconds(times.min(axis=1) - zero)}
    elif times is not None:
        sidecar["ImageDecayCorrectionTime"] = seconds(times.min() - zero)
    return sidecar
