"""Frame times, injection and decay reference of a DICOM series. `docs/inputs.md` lists the rules."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from pydicom import Dataset

from tracermap.imaging import nuclides
from tracermap.imaging.dicom.attributes import first_item, moment, number, private, raw, stamp, text
from tracermap.imaging.dicom.planes import Plane
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.timeline import Correction, Decay, Isotope, Timeline, average_time, same_day_injection

_GE, _GE_SCAN, _GE_INJECTION = "GEMS_PETD_01", 0x0009100D, 0x0009103B
_SIEMENS, _SIEMENS_DECAY = "SIEMENS MED PT", 0x00711022
_HALF_DAY = timedelta(hours=12)
_DECAY_TAG = "DecayCorrection (0054,1102)"


def unwrap_midnight(planes: list[Plane], dataset: Dataset) -> list[Plane]:
    """Some scanners keep the date, or give none, when a scan runs past midnight."""
    times = [plane.acquired for plane in planes if plane.acquired]
    if not times or len({time.date() for time in times}) > 1:
        return planes
    latest = max(times)
    if not planes[0].header.text("AcquisitionDate") and (series := _series_time(dataset)):
        latest = max(latest, series) if series.date() == latest.date() else latest
    return [
        plane._replace(acquired=plane.acquired + timedelta(days=1))
        if plane.acquired and latest - plane.acquired > _HALF_DAY
        else plane
        for plane in planes
    ]


def read_timeline(planes: list[list[Plane]], dataset: Dataset, source: str) -> Timeline:
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    acquired = [plane.acquired for frame in planes for plane in frame if plane.acquired]
    isotope = _isotope(drug)
    half_life = isotope.value.half_life if isotope.value else None
    scan = _Scan(planes, dataset, min(acquired, default=_series_time(dataset)), half_life)
    start = _starts(scan)
    durations = Fact(
        scan.duration,
        "ActualFrameDuration or FrameAcquisitionDuration",
        "its timing is incomplete: a frame has no ActualFrameDuration",
    )
    injection, correction = _injection(scan, drug, start.value), _correction(scan, start.value)
    return Timeline.of(source, scan.zero, start, durations, injection, correction, isotope)


@dataclass(frozen=True)
class _Scan:
    """What the rules below share. Times are seconds from `zero`, the earliest acquisition."""

    planes: list[list[Plane]]
    dataset: Dataset
    zero: datetime | None
    half_life: float | None

    def table(self, name: str) -> Array | None:
        """One value of every plane, shaped (frames, slices), if they all have it."""
        values = np.array([[getattr(plane, name) for plane in frame] for frame in self.planes], float)
        return values if np.isfinite(values).all() else None

    def seconds(self, time: datetime | None) -> float | None:
        if time is None or self.zero is None:
            return None
        if (time.year == 1) != (self.zero.year == 1):
            time = datetime.combine(self.zero, time.time())
        return (time - self.zero).total_seconds()

    @cached_property
    def duration(self) -> Array | None:
        duration = self.table("duration")
        return duration if duration is not None and duration.min() > 0 else None

    @property
    def decay_rate(self) -> float:
        return float(np.log(2)) / self.half_life if self.half_life else 1e-12

    @property
    def into_frame(self) -> Array | float | None:
        """How far into a frame its FrameReferenceTime lies. That is the vendor's choice."""
        if text(self.dataset, "Manufacturer").upper().startswith("GE"):
            return 0.0
        return None if self.duration is None else average_time(self.duration, self.decay_rate)


def _series_time(dataset: Dataset) -> datetime | None:
    return moment(text(dataset, "SeriesDate"), text(dataset, "SeriesTime"))


def _isotope(drug: Dataset) -> Fact[Isotope]:
    half_life = max(number(drug, "RadionuclideHalfLife"), 0)
    named = nuclides.by_name(text(first_item(drug, "RadionuclideCodeSequence"), "CodeMeaning"))
    if not half_life:
        return Fact(Isotope(named.name, named.half_life) if named else None, "RadionuclideCodeSequence")
    nuclide = named or nuclides.by_half_life(half_life)
    if nuclide and abs(half_life / nuclide.half_life - 1) > 0.05:
        return Fact(None, problem=f"it names {nuclide.name} but gives a half-life of {half_life:g} s")
    return Fact(Isotope(nuclide.name if nuclide else None, half_life), "RadionuclideHalfLife (0018,1075)")


def _starts(scan: _Scan) -> Fact[Array]:
    start = np.array([[scan.seconds(plane.acquired) for plane in frame] for frame in scan.planes], float)
    known, reference, into_frame = np.isfinite(start).all(), scan.table("reference_time"), scan.into_frame
    if reference is not None and np.abs(reference).min() < 0.01:
        into_frame = 0.0  # no frame's middle lies at the origin, so these are starts
    offsets = None if reference is None or into_frame is None else reference - into_frame
    # Beds and frames may all share one AcquisitionTime, and then only FrameReferenceTime tells them apart.
    if known and (np.ptp(start) > 0 or offsets is None or np.ptp(offsets) < 1):
        if len(start) == 1 or np.ptp(start, axis=0).min() > 0:
            return Fact(start, "AcquisitionDate and AcquisitionTime")
    elif offsets is not None and scan.zero is not None:
        origin = scan.seconds(_series_time(scan.dataset))
        origin = origin if origin is not None and not (known and origin > 1) else -offsets.min()
        return Fact(offsets + origin, "SeriesTime and FrameReferenceTime (0054,1300)")
    return Fact(
        None, problem="its timing is missing: neither AcquisitionTime nor FrameReferenceTime gives the frame times"
    )


def _injection(scan: _Scan, drug: Dataset, start: Array | None) -> Fact[float]:
    dataset, origin = scan.dataset, "RadiopharmaceuticalStartDateTime (0018,1078)"
    dated = stamp(raw(drug, "RadiopharmaceuticalStartDateTime"), text(dataset, "TimezoneOffsetFromUTC"))
    if dated is None and text(dataset, "Modality") == "PT" and (dated := stamp(private(dataset, _GE_INJECTION, _GE))):
        origin = "GE's injection time (0009,103B)"
    clock = dated or moment("", text(drug, "RadiopharmaceuticalStartTime"))
    if clock is None or scan.zero is None:
        return Fact(None)
    if dated is None or scan.zero.year == 1:
        found = same_day_injection(clock.time(), scan.zero, 0.0 if start is None else start.min(), scan.half_life)
        return Fact(found.value, "RadiopharmaceuticalStartTime (0018,1072)", found.problem)
    offset = (dated - scan.zero).total_seconds()
    if offset > 3600 or -offset > 25 * (scan.half_life or np.inf):
        side = "after" if offset > 0 else "before"
        return Fact(None, origin, f"its injection is dated {abs(offset) / 3600:.1f} h {side} the scan")
    return Fact(offset, origin)


def _correction(scan: _Scan, start: Array | None) -> Fact[Correction]:
    dataset, shape = scan.dataset, (len(scan.planes), len(scan.planes[0]))
    stated = {plane.header.text("DecayCorrection") for frame in scan.planes for plane in frame}
    corrections, enhanced = text(dataset, "CorrectedImage"), text(dataset, "DecayCorrected")
    is_spect = text(dataset, "Modality") == "NM"
    if enhanced == "YES" and (time := scan.seconds(stamp(raw(dataset, "DecayCorrectionDateTime")))) is not None:
        return Fact(Correction(Decay.TIME, np.full(shape, time)), "DecayCorrectionDateTime (0018,9701)")
    if stated == {"ADMIN"}:
        return Fact(Correction(Decay.INJECTION), _DECAY_TAG)
    if stated == {"NONE"} or enhanced == "NO":
        return Fact(Correction(Decay.NONE), _DECAY_TAG)
    if stated == {""} and is_spect and corrections and "DECY" not in corrections:
        return Fact(Correction(Decay.NONE), "CorrectedImage (0028,0051) has no DECY")
    if stated == {"START"} and is_spect and start is not None:
        return Fact(Correction(Decay.TIME, start), _DECAY_TAG)
    times = _meanings_of_start(scan, start) if stated == {"START"} else {}
    if not times:
        return Fact(None, _DECAY_TAG, "its DecayCorrection tag does not tell its decay reference")
    for origin, time in times.items():
        if _agrees_with_decay_factor(scan, start, time):
            return Fact(Correction(Decay.TIME, np.full(shape, time)), f"DecayCorrection START, at {origin}")
    return Fact(None, _DECAY_TAG, "its DecayFactor contradicts the decay reference that its times give")


def _meanings_of_start(scan: _Scan, start: Array | None) -> dict[str, float]:
    """The moments that START may mean, by their origin, the most trusted first."""
    series, reference = scan.seconds(_series_time(scan.dataset)), scan.table("reference_time")
    into_frame, worked_back = scan.into_frame, None
    if start is not None and reference is not None and into_frame is not None:
        worked_back = float(np.median(start + into_frame - reference))
    candidates = {
        "GE's scan time (0009,100D)": scan.seconds(stamp(private(scan.dataset, _GE_SCAN, _GE))),
        "Siemens' decay time (0071,1022)": scan.seconds(stamp(private(scan.dataset, _SIEMENS_DECAY, _SIEMENS))),
        "SeriesTime": series if series is not None and series <= 1 else None,
        "AcquisitionTime less FrameReferenceTime": worked_back,
    }
    return {origin: time for origin, time in candidates.items() if time is not None}


def _agrees_with_decay_factor(scan: _Scan, start: Array | None, time: float) -> bool:
    """To 1%. A factor that is missing, or a dummy, agrees with anything."""
    factor = scan.table("decay_factor")
    if factor is None or factor.min() <= 1 or start is None or scan.duration is None or not scan.half_life:
        return True
    implied = start + average_time(scan.duration, scan.decay_rate) - np.log(factor) / scan.decay_rate
    return bool(np.median(np.abs(implied - time)) * scan.decay_rate < 0.01)
