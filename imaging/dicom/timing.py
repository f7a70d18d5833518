"""Frame times, injection and decay reference of a DICOM series. `docs/inputs.md` lists the rules."""

from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import cached_property

import numpy as np
from pydicom import Dataset

from tracermap.imaging import nuclides
from tracermap.imaging.dates import DAY_S, on_clock, time_of_day_apart
from tracermap.imaging.dicom.attributes import day_of, first_item, moment, number, private, raw, stamp, text
from tracermap.imaging.dicom.clock import series_time
from tracermap.imaging.dicom.planes import Plane
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.timeline import (
    SAME_DECAY,
    Correction,
    Decay,
    Isotope,
    Timeline,
    average_time,
    implied_reference,
    same_day_injection,
)
from tracermap.imaging.units import factor_to

_GE, _GE_SCAN, _GE_INJECTION = "GEMS_PETD_01", 0x0009100D, 0x0009103B
_SIEMENS, _SIEMENS_DECAY = "SIEMENS MED PT", 0x00711022
_DECAY_TAG = "DecayCorrection (0054,1102)"
_START_DATE_TIME, _START_TIME = (
    "RadiopharmaceuticalStartDateTime (0018,1078)",
    "RadiopharmaceuticalStartTime (0018,1072)",
)
_ROUNDING_S = 60
"""Times that people type are often cut to the minute."""
_NEAR_MIDNIGHT_S = 3 * 3600
"""Before a later scan, an injection at 00:00:00 is a date that was padded with zeros."""
_LONGEST_LEAD_S = 600
"""By which a scanner's reference may precede both the injection and the scan."""


def read_timeline(
    planes: list[list[Plane]], dataset: Dataset, zone: timedelta | None, source: str, unrelated: str
) -> Timeline:
    """`unrelated` says why the injection cannot be put on the scan's clock, if it cannot."""
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    acquired = [plane.acquired for frame in planes for plane in frame if plane.acquired]
    isotope = _isotope(drug)
    half_life = isotope.value.half_life if isotope.value else None
    scan = _Scan(planes, dataset, min(acquired, default=series_time(dataset)), zone, half_life)
    start = _starts(scan)
    durations = Fact(
        scan.duration,
        "ActualFrameDuration or FrameAcquisitionDuration",
        "its timing is incomplete: a frame has no ActualFrameDuration",
    )
    injection = Fact[float](None, problem=unrelated) if unrelated else _injection(scan, drug, start.value)
    correction = _correction(scan, start.value, injection.value)
    return replace(Timeline.of(source, scan.zero, start, durations, injection, correction, isotope), zone=zone)


@dataclass(frozen=True)
class _Scan:
    """What the rules below share. Times are seconds from `zero`, the earliest acquisition."""

    planes: list[list[Plane]]
    dataset: Dataset
    zero: datetime | None
    zone: timedelta | None
    half_life: float | None

    def table(self, name: str) -> Array | None:
        """One value of every plane, shaped (frames, slices), if they all have it."""
        values = np.array([[getattr(plane, name) for plane in frame] for frame in self.planes], float)
        return values if np.isfinite(values).all() else None

    def local(self, when: datetime) -> datetime:
        return on_clock(when, self.zone)

    def seconds(self, when: datetime | None) -> float | None:
        if when is None or self.zero is None:
            return None
        if (when.year == 1) != (self.zero.year == 1):
            return time_of_day_apart(self.local(when), self.zero)
        return (self.local(when) - self.zero).total_seconds()

    def private_time(self, tag: int, creator: str) -> datetime | None:
        return stamp(private(self.dataset, tag, creator))

    def agree(self, times: Array | None, when: float) -> bool:
        """Whether they would give the same decay correction. Times that are not known agree with anything."""
        return times is None or bool(np.median(np.abs(times - when)) * self.decay_rate < SAME_DECAY)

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
        origin = scan.seconds(series_time(scan.dataset))
        origin = origin if origin is not None and not (known and origin > 1) else -offsets.min()
        return Fact(offsets + origin, "SeriesTime and FrameReferenceTime (0054,1300)")
    return Fact(
        None, problem="its timing is missing: neither AcquisitionTime nor FrameReferenceTime gives the frame times"
    )


def _injection(scan: _Scan, drug: Dataset, start: Array | None) -> Fact[float]:
    if scan.zero is None:
        return Fact(None)
    clock = moment("", text(drug, "RadiopharmaceuticalStartTime"))
    dated, origin = _dated_injection(scan, drug, clock)
    if dated is None and clock is None:
        is_dated = day_of(raw(drug, "RadiopharmaceuticalStartDateTime"))
        return Fact(None, problem="its injection has a date, but no time of day" if is_dated else "")
    if (
        dated
        and clock
        and all(abs(time_of_day_apart(clock, each)) > _ROUNDING_S for each in (dated, scan.local(dated)))
    ):
        return Fact(None, origin, f"{origin} gives another injection time than {_START_TIME}")
    if dated is None or scan.zero.year == 1:
        written = scan.local(dated) if dated else clock
        assert written is not None
        found = same_day_injection(written.time(), scan.zero, 0.0 if start is None else start.min(), scan.half_life)
        return Fact(found.value, origin if dated else _START_TIME, found.problem)
    offset, half_life = (scan.local(dated) - scan.zero).total_seconds(), scan.half_life or np.inf
    is_confirmed = clock is not None and clock.time() != time()  # midnight in UTC may be morning by the clock
    if dated.time() == time() and not is_confirmed and -offset > _NEAR_MIDNIGHT_S:
        return Fact(None, origin, "its injection time is 00:00:00, which stands for a date without a time of day")
    # Nobody scans the next day once a thousandth is left, so then it is the date that is wrong.
    if offset > 3600 or -offset > min(25 * half_life, max(10 * half_life, 0.8 * DAY_S)):
        side = "after" if offset > 0 else "before"
        return Fact(None, origin, f"its injection is dated {abs(offset) / 3600:.1f} h {side} the scan")
    return Fact(offset, origin)


def _dated_injection(scan: _Scan, drug: Dataset, clock: datetime | None) -> tuple[datetime | None, str]:
    """The injection with its date, and where that is written. `clock` is the time of day that stands by itself."""
    written = raw(drug, "RadiopharmaceuticalStartDateTime")
    dated, day = stamp(written), day_of(written)
    if day and clock and (dated is None or (dated.time() == time() and dated.tzinfo is None)):
        return datetime.combine(day, clock.time()), f"the date of (0018,1078) and {_START_TIME}"
    if dated or text(scan.dataset, "Modality") != "PT" or not (dated := scan.private_time(_GE_INJECTION, _GE)):
        return dated, _START_DATE_TIME
    # Anonymisers shift the public dates and leave the private ones. GE's own scan time shows by how many days.
    anchor = scan.private_time(_GE_SCAN, _GE) or (dated if (scan.half_life or np.inf) < DAY_S / 8 else None)
    return dated - timedelta(days=round((scan.seconds(anchor) or 0) / DAY_S)), "GE's injection time (0009,103B)"


def _correction(scan: _Scan, start: Array | None, injection: float | None) -> Fact[Correction]:
    dataset, planes = scan.dataset, [plane for frame in scan.planes for plane in frame]
    stated = {plane.decay_correction for plane in planes}
    corrections, enhanced = text(dataset, "CorrectedImage"), text(dataset, "DecayCorrected")
    is_spect, factor = text(dataset, "Modality") == "NM", scan.table("decay_factor")
    implied = implied_reference(factor, start, scan.duration, scan.half_life)
    if enhanced == "YES" and (when := scan.seconds(stamp(raw(dataset, "DecayCorrectionDateTime")))) is not None:
        return _at(scan, {"DecayCorrectionDateTime (0018,9701)": when}, implied)
    if stated == {"ADMIN"}:
        # An SUV was corrected once more after the scanner had written its factor.
        if injection is not None and factor_to(planes[0].units, "Bq/mL") and not scan.agree(implied, injection):
            return Fact(None, _DECAY_TAG, "its DecayFactor contradicts its DecayCorrection of ADMIN")
        return Fact(Correction(Decay.INJECTION), _DECAY_TAG)
    if stated == {"NONE"} or enhanced == "NO":
        if implied is not None and "DECY" in corrections:
            return Fact(None, _DECAY_TAG, "its DecayFactor and CorrectedImage contradict its DecayCorrection of NONE")
        return Fact(Correction(Decay.NONE), _DECAY_TAG)
    if stated == {""} and is_spect and corrections and "DECY" not in corrections:
        return Fact(Correction(Decay.NONE), "CorrectedImage (0028,0051) has no DECY")
    if stated == {"START"} and is_spect and start is not None:
        return Fact(Correction(Decay.TIME, start), _DECAY_TAG)
    if stated == {"START"}:
        return _start_of_acquisition(scan, start, injection, implied)
    return Fact(None, _DECAY_TAG, "its DecayCorrection tag does not tell its decay reference")


def _start_of_acquisition(
    scan: _Scan, start: Array | None, injection: float | None, implied: Array | None
) -> Fact[Correction]:
    """DecayFactor decides among the moments that START may mean. Without it, the most trusted possible one is taken."""
    vendors, public = _meanings_of_start(scan, start)
    if implied is None:
        earliest = -DAY_S / 2 if injection is None else min(injection, 0) - _LONGEST_LEAD_S
        vendors = {origin: when for origin, when in vendors.items() if earliest <= when <= _ROUNDING_S}
        public = {origin: when for origin, when in public.items() if earliest <= when}
        if problem := _contradiction(scan, vendors, public):
            return Fact(None, _DECAY_TAG, f"{problem} on its decay reference")
    if not vendors and not public:
        return Fact(None, _DECAY_TAG, "none of its times can be the start that is its decay reference")
    return _at(scan, {f"DecayCorrection START, at {k}": when for k, when in (vendors | public).items()}, implied)


def _contradiction(scan: _Scan, vendors: dict[str, float], public: dict[str, float]) -> str:
    """Among the meanings of START, where no DecayFactor decides."""
    witnesses = np.array(list(public.values()))
    are_united = len(witnesses) > 0 and scan.agree(witnesses[:1], witnesses[-1])
    for origin, when in vendors.items():
        # GE's time often differs from SeriesTime, so it takes two to doubt it. Siemens' repeats SeriesTime.
        if are_united and len(witnesses) > origin.startswith("GE") and not scan.agree(witnesses, when):
            return f"{origin} contradicts {' and '.join(public)}"
    # Where in its frame FrameReferenceTime lies is the vendor's choice, and some write zero.
    reference, slack = scan.table("reference_time"), _ROUNDING_S + (0 if scan.duration is None else scan.duration.max())
    is_stated = reference is not None and reference.min() > 0
    if not vendors and is_stated and len(witnesses) > 1 and not are_united and np.ptp(witnesses) > slack:
        return "SeriesTime and FrameReferenceTime contradict each other"
    return ""


def _meanings_of_start(scan: _Scan, start: Array | None) -> tuple[dict[str, float], dict[str, float]]:
    """The private and the public candidates by their origin, the most trusted first."""
    vendors, public = {}, {}
    for origin, tag, creator in (
        ("GE's scan time (0009,100D)", _GE_SCAN, _GE),
        ("Siemens' decay time (0071,1022)", _SIEMENS_DECAY, _SIEMENS),
    ):
        if (when := scan.seconds(scan.private_time(tag, creator))) is not None:
            vendors[origin] = when - DAY_S * round(when / DAY_S)  # the public dates alone may have been shifted
    series, reference = scan.seconds(series_time(scan.dataset)), scan.table("reference_time")
    if series is not None and series <= 1:
        public["SeriesTime"] = series
    if start is not None and reference is not None and (into_frame := scan.into_frame) is not None:
        public["AcquisitionTime less FrameReferenceTime"] = float(np.median(start + into_frame - reference))
    return vendors, public


def _at(scan: _Scan, candidates: dict[str, float], implied: Array | None) -> Fact[Correction]:
    for origin, when in candidates.items():
        if scan.agree(implied, when):
            return Fact(Correction(Decay.TIME, np.full((len(scan.planes), len(scan.planes[0])), when)), origin)
    return Fact(None, _DECAY_TAG, "its DecayFactor contradicts the decay reference that its times give")
