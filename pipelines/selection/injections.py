"""The emission scans among DICOM series, sorted into injections."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np

from tracermap.imaging.dicom.attributes import DamagedAttributeError, first_item, interpreting, moment, number, text
from tracermap.imaging.dicom.catalogue import Entry
from tracermap.imaging.dicom.write import is_own_output
from tracermap.imaging.errors import InputError
from tracermap.imaging.series import Series, of_one_injection
from tracermap.pipelines.ct import coverage

POORER = "lacks the calibration or the attenuation correction of the others, so that scan was left out."
_SAME_START = timedelta(minutes=1)
_LATEST_SCAN = timedelta(days=30)
"""After its injection. Scans for dosimetry end within two weeks, and cycles lie six or more apart."""
_LONGEST_SLIP = timedelta(days=10)
"""By which a header errs that dates the injection to the day of the scan."""
_LONGEST_SESSION = timedelta(minutes=90)


@dataclass(frozen=True, eq=False)
class Scan:
    entry: Entry
    series: Series

    @property
    def start(self) -> datetime | None:
        return self.series.timeline.zero

    @property
    def frames(self) -> int:
        return self.series.voxels.shape[0]

    def overlaps(self, other: "Scan") -> bool:
        """Whether both are made of the same counts. Without times, nothing tells them apart."""
        if self.start is None or other.start is None:
            return self.start == other.start
        return self._holds(other.start) or other._holds(self.start)

    def _holds(self, when: datetime) -> bool:
        """Durations play no part, since that of a SPECT is only a guess from its views."""
        assert self.start is not None
        starts = self.series.timeline.start
        last = timedelta(seconds=0 if starts is None else float(np.ptp(starts)))
        return timedelta() <= when - self.start <= last + min(_SAME_START, self._half_a_frame)

    @property
    def _half_a_frame(self) -> timedelta:
        duration = self.series.timeline.duration
        return _SAME_START if duration is None else timedelta(seconds=float(duration[-1].min()) / 2)


@dataclass(frozen=True, eq=False)
class Injection:
    scans: list[Scan]
    """With every reconstruction of each."""

    @property
    def clock(self) -> datetime | None:
        return next(filter(None, (scan.series.timeline.injection_clock for scan in self.scans)), None)

    @property
    def half_life(self) -> float | None:
        return next(filter(None, (scan.series.timeline.half_life for scan in self.scans)), None)

    @property
    def nuclide(self) -> str | None:
        return next(filter(None, (scan.series.timeline.nuclide for scan in self.scans)), None)

    @property
    def activity(self) -> float | None:
        return next(filter(None, (scan.series.activity for scan in self.scans)), None)

    @property
    def is_quantitative(self) -> bool:
        return any(scan.series.is_quantitative for scan in self.scans)

    def may_be(self, other: "Injection") -> bool:
        """Whether two injections are more likely one, whose time or activity was typed differently at each scan."""
        if not self._is_alike(other.scans[0].entry, other.half_life):
            return False
        if not (self.clock and other.clock):
            return all(self._may_have(scan.start) or other._may_have(self.scans[0].start) for scan in other.scans)
        apart = abs(other.clock - self.clock)
        if apart > min(_LONGEST_SLIP, timedelta(seconds=2 * (self.half_life or _LONGEST_SLIP.total_seconds()))):
            return False
        clock, later = max((self.clock, self), (other.clock, other), key=lambda pair: pair[0])
        is_of_that_day = all(scan.start and scan.start - clock < timedelta(days=1) for scan in later.scans)
        # A tracer study has a hundredth of the activity of the therapy that follows it.
        is_as_much = not (self.activity and other.activity) or 1 / 3 < self.activity / other.activity < 3
        return apart < timedelta(hours=12) or (is_of_that_day and is_as_much)

    def may_hold(self, entry: Entry) -> bool:
        """For a series that cannot be read as a whole."""
        half_life, own = stated_half_life(entry), [scan.entry for scan in self.scans]
        # Our scans name their nuclide, so one that does not, in another study, is some other examination.
        if not half_life and all(map(stated_half_life, own)) and study_of(entry) not in map(study_of, own):
            return False
        return self._is_alike(entry, half_life) and self._may_have(acquired(entry))

    def _is_alike(self, entry: Entry, half_life: float | None) -> bool:
        is_other_nuclide = self.half_life and half_life and abs(half_life / self.half_life - 1) > 0.02
        return not is_other_nuclide and not self.scans[0].entry.patient.differs_from(entry.patient)

    def _may_have(self, start: datetime | None) -> bool:
        """Whether a scan at that time could be of this injection."""
        zero = self.clock or min(filter(None, (scan.start for scan in self.scans)), default=None)
        if start is None or zero is None or 1 in (start.year, zero.year):
            return True
        latest = min(_LATEST_SCAN, timedelta(seconds=10 * (self.half_life or _LATEST_SCAN.total_seconds())))
        return -timedelta(hours=1) <= start - zero <= latest


@dataclass(frozen=True)
class Survey:
    injections: list[Injection]
    """The earliest first."""
    unreadable: list[tuple[Entry, InputError]]


def acquired(entry: Entry) -> datetime | None:
    """None also where the time is damaged, since that must not stop a run which does not use the series."""
    with suppress(DamagedAttributeError):
        day, time = (
            text(entry.dataset, f"Acquisition{part}") or text(entry.dataset, f"Series{part}")
            for part in ("Date", "Time")
        )
        return moment(day, time or "12") if day else None
    return None


def stated(entry: Entry, keyword: str) -> str:
    with interpreting(entry.headers[0].label):
        return text(entry.dataset, keyword)


def study_of(entry: Entry) -> str:
    return stated(entry, "StudyInstanceUID")


def stated_half_life(entry: Entry) -> float:
    """Zero if there is none."""
    with interpreting(entry.headers[0].label):
        return number(first_item(entry.dataset, "RadiopharmaceuticalInformationSequence"), "RadionuclideHalfLife")


def is_emission(entry: Entry) -> bool:
    """A reconstructed PET or SPECT, and not raw data, nor a map of ours that is stored as one."""
    if entry.modality not in ("PT", "NM") or not any(header.values.get("Rows") for header in entry.headers):
        return False
    with interpreting(entry.headers[0].label):
        return entry.is_volume and not is_own_output(entry.dataset)


def survey(entries: Sequence[Entry], as_given: Callable[[Scan], Series] = lambda scan: scan.series) -> Survey:
    """`as_given` applies what the user says, which joins injections that only a slip in the headers keeps apart."""
    scans, unreadable = [], []
    for entry in entries:
        try:
            scans.append(Scan(entry, entry.read()))
        except InputError as error:
            unreadable.append((entry, error))
    groups: list[Injection] = []
    # Scans that do not state their injection come last, and join the latest one before them.
    for scan in sorted(scans, key=lambda scan: (not scan.series.timeline.injection_clock, scan.start or datetime.min)):
        alone = Injection([scan])
        fitting = [each for each in groups if each.may_be(alone) and _are_one([s.series for s in (*each.scans, scan)])]
        if fitting:
            fitting[-1].scans.append(scan)
        else:
            groups.append(alone)
    joined: list[Injection] = []
    for group in groups:
        for each in joined:
            if each.may_be(group) and _are_one([as_given(scan) for scan in (*each.scans, *group.scans)]):
                each.scans.extend(group.scans)
                break
        else:
            joined.append(group)
    ordered = [replace(each, scans=[scan for scan in scans if scan in each.scans]) for each in joined]
    return Survey(sorted(ordered, key=lambda each: each.clock or each.scans[0].start or datetime.min), unreadable)


def _are_one(parts: list[Series]) -> bool:
    try:
        of_one_injection(parts)
    except InputError:
        return False
    return True


def acquisitions(scans: Sequence[Scan]) -> list[list[Scan]]:
    """For each acquisition its best reconstructions. More than one is a choice that only the user can make."""
    groups: list[list[Scan]] = []
    for scan in (scan for scan in scans if not any(_is_a_bed_of(whole, scan) for whole in scans)):
        touched = [group for group in groups if any(scan.overlaps(other) for other in group)]
        if touched:
            touched[0] += [*(other for group in touched[1:] for other in group), scan]
            groups = [group for group in groups if group not in touched[1:]]
        else:
            groups.append([scan])
    return [_without_copies([s for s in group if _rank(s) == max(map(_rank, group))]) for group in groups]


def _is_a_bed_of(whole: Scan, bed: Scan) -> bool:
    """Cameras export each bed beside the joined scan."""
    if bed is whole or not _share_a_session(whole, bed) or _rank(whole) < _rank(bed):
        return False
    assert whole.start and bed.start
    own, part = whole.series.grid, bed.series.grid
    is_longer = own.shape[0] * own.spacing[0] > 1.3 * part.shape[0] * part.spacing[0]
    return is_longer and bed.start > whole.start - _SAME_START and coverage(own, part) > 0.9


def _share_a_session(a: Scan, b: Scan) -> bool:
    is_near = a.start and b.start and abs(a.start - b.start) < _LONGEST_SESSION
    return bool(is_near) and a.series.frame_of_reference == b.series.frame_of_reference


def poorer_among(groups: Sequence[list[Scan]]) -> list[list[Scan]]:
    """The acquisitions that lack a calibration or an attenuation correction which others have."""
    best = max((_rank(group[0])[:2] for group in groups), default=())
    return [group for group in groups if _rank(group[0])[:2] < best]


def _rank(scan: Scan) -> tuple[bool, ...]:
    corrections = stated(scan.entry, "CorrectedImage")
    lacks_scatter_correction = bool(corrections) and "SCAT" not in corrections
    return (
        scan.entry.is_attenuation_corrected,
        scan.series.is_quantitative,
        scan.frames > 1,
        not lacks_scatter_correction,
    )


def _without_copies(scans: list[Scan]) -> list[Scan]:
    """A second export of a series may have new UIDs."""
    return [s for n, s in enumerate(scans) if not any(_is_copy(s.series, other.series) for other in scans[:n])]


def _is_copy(a: Series, b: Series) -> bool:
    if (a.voxels.shape, a.units, a.timeline.decay) != (b.voxels.shape, b.units, b.timeline.decay):
        return False
    alike = (np.array_equal(a.voxels.read_frame(f), b.voxels.read_frame(f)) for f in range(a.voxels.shape[0]))
    return a.grid.matches(b.grid) and all(alike)


def beds_among(scans: Sequence[Scan]) -> tuple[Scan, Scan] | None:
    """Two series of one session that show different parts of the body. They are not two points of one curve."""
    for a, b in combinations(scans, 2):
        grids = a.series.grid, b.series.grid
        if _share_a_session(a, b) and max(coverage(*grids), coverage(*grids[::-1])) < 0.5:
            return a, b
    return None
