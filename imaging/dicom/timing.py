"""Frame times, injection and decay reference of a DICOM series. `docs/inputs.md` lists the rules."""

from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset

from tracermap.imaging import nuclides
from tracermap.imaging.dicom.header import private
from tracermap.imaging.dicom.planes import Plane, first_item, moment, stamp
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.overrides import same_day_injection
from tracermap.imaging.timeline import Decay, Facts, Timeline, average_time

_GE, _GE_SCAN, _GE_INJECTION = "GEMS_PETD_01", 0x0009100D, 0x0009103B
_SIEMENS, _SIEMENS_DECAY = "SIEMENS MED PT", 0x00711022
_HALF_DAY = timedelta(hours=12)


def unwrap_midnight(planes: list[Plane], dataset: Dataset) -> None:
    """Some scanners keep the date, or give none, when a scan runs past midnight."""
    times = [plane.acquired for plane in planes if plane.acquired]
    if not times or len({time.date() for time in times}) > 1:
        return
    latest = max(times)
    if planes[0].header.get("AcquisitionDate") is None and (series := _series_time(dataset)):
        latest = max(latest, series) if series.date() == latest.date() else latest
    for plane in planes:
        if plane.acquired and latest - plane.acquired > _HALF_DAY:
            plane.acquired += timedelta(days=1)


def read_timeline(planes: list[list[Plane]], dataset: Dataset, facts: Facts) -> Timeline:
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    acquired = [plane.acquired for frame in planes for plane in frame if plane.acquired]
    timeline = Timeline(facts, zero=min(acquired, default=_series_time(dataset)))
    _read_nuclide(timeline, drug)
    duration = _table(planes, "duration")
    timeline.duration = duration if duration is not None and duration.min() > 0 else None
    facts.origins["frame durations"] = "ActualFrameDuration or FrameAcquisitionDuration"
    facts.doubts["frame durations"] = "its timing is incomplete: a frame has no ActualFrameDuration"
    _read_starts(timeline, planes, dataset)
    _read_injection(timeline, dataset, drug)
    _read_decay(timeline, planes, dataset)
    return timeline


def _table(planes: list[list[Plane]], name: str) -> Array | None:
    values = np.array([[getattr(plane, name) for plane in frame] for frame in planes], float)
    return values if np.isfinite(values).all() else None


def _series_time(dataset: Dataset) -> datetime | None:
    return moment(dataset.get("SeriesDate"), dataset.get("SeriesTime"))


def _from_zero(timeline: Timeline, time: datetime | None) -> float | None:
    if time is None or timeline.zero is None:
        return None
    if (time.year == 1) != (timeline.zero.year == 1):
        time = datetime.combine(timeline.zero, time.time())
    return (time - timeline.zero).total_seconds()


def _read_nuclide(timeline: Timeline, drug: Dataset) -> None:
    half_life = float(drug.get("RadionuclideHalfLife") or 0)
    named = nuclides.by_name(str(first_item(drug, "RadionuclideCodeSequence").get("CodeMeaning", "")))
    nuclide = named or (nuclides.by_half_life(half_life) if half_life > 0 else None)
    if nuclide and half_life > 0 and abs(half_life / nuclide.half_life - 1) > 0.05:
        timeline.facts.doubts["nuclide"] = f"it names {nuclide.name} but gives a half-life of {half_life:g} s"
        return
    timeline.nuclide = nuclide.name if nuclide else None
    timeline.half_life = half_life if half_life > 0 else nuclide.half_life if nuclide else None
    timeline.facts.origins["nuclide"] = (
        "RadionuclideHalfLife (0018,1075)" if half_life > 0 else "RadionuclideCodeSequence"
    )


def _into_frame(timeline: Timeline, dataset: Dataset) -> Array | float | None:
    """How far into a frame its FrameReferenceTime lies. That is the vendor's choice."""
    if str(dataset.get("Manufacturer", "")).upper().startswith("GE"):
        return 0.0
    if timeline.duration is None:
        return None
    return average_time(timeline.duration, timeline.decay_rate if timeline.half_life else 1e-12)


def _read_starts(timeline: Timeline, planes: list[list[Plane]], dataset: Dataset) -> None:
    facts, reference = timeline.facts, _table(planes, "reference_time")
    start = np.array([[_from_zero(timeline, plane.acquired) for plane in frame] for frame in planes], float)
    known = np.isfinite(start).all()
    into_frame = _into_frame(timeline, dataset)
    if reference is not None and np.abs(reference).min() < 0.01:
        into_frame = 0.0  # no frame's middle lies at the origin, so these are starts
    # Beds and frames may all share one AcquisitionTime, and then only FrameReferenceTime tells them apart.
    if known and (np.ptp(start) > 0 or reference is None or into_frame is None or np.ptp(reference - into_frame) < 1):
        timeline.start, facts.origins["frame times"] = start, "AcquisitionDate and AcquisitionTime"
        if np.ptp(start, axis=0).min() == 0 and len(planes) > 1:
            timeline.start = None
    elif reference is not None and into_frame is not None and timeline.zero is not None:
        offsets = reference - into_frame
        origin = _from_zero(timeline, _series_time(dataset))
        timeline.start = offsets + (origin if origin is not None and not (known and origin > 1) else -offsets.min())
        facts.origins["frame times"] = "SeriesTime and FrameReferenceTime (0054,1300)"
    facts.doubts["frame times"] = (
        "its timing is missing: neither AcquisitionTime nor FrameReferenceTime gives the frame times"
    )


def _read_injection(timeline: Timeline, dataset: Dataset, drug: Dataset) -> None:
    facts, zone = timeline.facts, dataset.get("TimezoneOffsetFromUTC")
    dated = stamp(drug.get("RadiopharmaceuticalStartDateTime"), zone)
    facts.origins["injection time"] = "RadiopharmaceuticalStartDateTime (0018,1078)"
    if dated is None and (
        dated := stamp(private(dataset, _GE_INJECTION, _GE)) if dataset.get("Modality") == "PT" else None
    ):
        facts.origins["injection time"] = "GE's injection time (0009,103B)"
    clock = dated or moment(None, drug.get("RadiopharmaceuticalStartTime"))
    if clock is None or timeline.zero is None:
        return
    if dated and timeline.zero.year > 1:
        offset = (dated - timeline.zero).total_seconds()
        if offset > 3600 or -offset > 25 * (timeline.half_life or np.inf):
            side = "after" if offset > 0 else "before"
            facts.doubts["injection time"] = f"its injection is dated {abs(offset) / 3600:.1f} h {side} the scan"
        else:
            timeline.injection = offset
        return
    facts.origins["injection time"] = "RadiopharmaceuticalStartTime (0018,1072)"
    try:
        timeline.injection = same_day_injection(datetime.combine(timeline.zero, clock.time()), timeline)
    except InputError:
        return  # the doubt is on record, and matters only to jobs that need the injection


def _read_decay(timeline: Timeline, planes: list[list[Plane]], dataset: Dataset) -> None:
    facts, start = timeline.facts, timeline.start
    stated = {plane.header.get("DecayCorrection") for frame in planes for plane in frame}
    corrections, enhanced = dataset.get("CorrectedImage"), dataset.get("DecayCorrected")
    facts.origins["decay reference"] = "DecayCorrection (0054,1102)"
    shape = (len(planes), len(planes[0]))
    if enhanced == "YES" and (time := _from_zero(timeline, stamp(dataset.get("DecayCorrectionDateTime")))) is not None:
        timeline.decay, timeline.decay_time = Decay.TIME, np.full(shape, time)
        facts.origins["decay reference"] = "DecayCorrectionDateTime (0018,9701)"
    elif stated == {"ADMIN"}:
        timeline.decay = Decay.INJECTION
    elif stated == {"NONE"} or enhanced == "NO":
        timeline.decay = Decay.NONE
    elif stated == {None} and dataset.get("Modality") == "NM" and corrections and "DECY" not in corrections:
        timeline.decay, facts.origins["decay reference"] = Decay.NONE, "CorrectedImage (0028,0051) has no DECY"
    elif stated == {"START"} and dataset.get("Modality") == "NM" and start is not None:
        timeline.decay, timeline.decay_time = Decay.TIME, start
    elif stated == {"START"} and (time := _scan_reference(timeline, planes, dataset)) is not None:
        timeline.decay, timeline.decay_time = Decay.TIME, np.full(shape, time)
    else:
        facts.doubts.setdefault("decay reference", "its DecayCorrection tag does not tell its decay reference")


def _scan_reference(timeline: Timeline, planes: list[list[Plane]], dataset: Dataset) -> float | None:
    """The moment that START means, checked against DecayFactor where that is not a dummy."""
    facts, start = timeline.facts, timeline.start
    series, reference = _from_zero(timeline, _series_time(dataset)), _table(planes, "reference_time")
    into_frame = _into_frame(timeline, dataset)
    worked_back = None
    if start is not None and reference is not None and into_frame is not None:
        worked_back = float(np.median(start + into_frame - reference))
    candidates = {
        "GE's scan time (0009,100D)": _from_zero(timeline, stamp(private(dataset, _GE_SCAN, _GE))),
        "Siemens' decay time (0071,1022)": _from_zero(timeline, stamp(private(dataset, _SIEMENS_DECAY, _SIEMENS))),
        "SeriesTime": series if series is not None and series <= 1 else None,
        "AcquisitionTime less FrameReferenceTime": worked_back,
    }
    times = {origin: time for origin, time in candidates.items() if time is not None}
    factor = _table(planes, "decay_factor")
    if (
        times
        and factor is not None
        and factor.min() > 1
        and start is not None
        and timeline.duration is not None
        and timeline.half_life
    ):
        rate = timeline.decay_rate
        implied = start + average_time(timeline.duration, rate) - np.log(factor) / rate
        times = {origin: time for origin, time in times.items() if np.median(np.abs(implied - time)) * rate < 0.01}
        facts.doubts["decay reference"] = "its DecayFactor contradicts the decay reference that its times give"
    origin = next(iter(times), None)
    facts.origins["decay reference"] = f"DecayCorrection START, at {origin}"
    return None if origin is None else times[origin]
