"""The CT and the contours of each scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import combinations

from pydicom import Dataset

from tracermap.imaging.dicom.attributes import first_item, interpreting, items, text
from tracermap.imaging.dicom.catalogue import Entry
from tracermap.imaging.dicom.header import Header
from tracermap.imaging.errors import InputError
from tracermap.pipelines.ct import best_ct, coverage
from tracermap.pipelines.selection.injections import Scan, acquired, stated, study_of

_SAME_VISIT = timedelta(hours=3)


@dataclass(frozen=True, eq=False)
class Contours:
    """One RTSTRUCT or SEG. A series may hold several."""

    entry: Entry
    header: Header
    uid: str
    frame_of_reference: str
    names: frozenset[str]
    """Of its regions, in lower case."""
    drawn_on: frozenset[str]
    """The series that it refers to."""
    replaces: str
    """The UID of the structure set that it says it follows."""


@dataclass
class Companions:
    ct: Scan | None = None
    contours: list[Contours] = field(default_factory=list)
    damaged_ct: InputError | None = None
    """Why there is no CT, if one is there and cannot be read."""

    @property
    def rivals(self) -> tuple[Contours, Contours] | None:
        """Two files that outline the same region. Only the user knows which one is right."""
        return next(((a, b) for a, b in combinations(self.contours, 2) if a.names & b.names), None)


def companions_of(
    scans: Sequence[Scan],
    all_scans: Sequence[Scan],
    entries: Sequence[Entry],
    is_preferred: Callable[[Entry], bool] = lambda _: False,
) -> list[Companions]:
    """`all_scans` includes those of other injections, so that a CT of theirs is not taken for one of these."""
    patient = scans[0].entry.patient
    entries = [each for each in entries if each.modality in ("CT", "RTSTRUCT", "SEG")]
    entries = [each for each in entries if not each.patient.differs_from(patient)]
    all_scans = [each for each in all_scans if not each.entry.patient.differs_from(patient)]
    cts = [entry for entry in entries if entry.modality == "CT" and entry.is_volume]
    owners = {ct.uid: _owners(ct, stated(ct, "FrameOfReferenceUID"), all_scans) for ct in cts}
    found = [_with_ct(scan, [ct for ct in cts if scan in owners[ct.uid]], is_preferred) for scan in scans]

    drawn, studies = [], {study_of(scan.entry) for scan in scans}
    for entry in (each for each in entries if each.modality != "CT"):
        try:
            drawn += [_read_contours(entry, header) for header in entry.headers]
        except InputError:
            if study_of(entry) in studies:
                raise
    replaced = {each.replaces for each in drawn} - {""}
    for contours in (each for each in drawn if each.names and each.uid not in replaced):
        named = [scan for scan in all_scans if scan.entry.uid in contours.drawn_on]
        named = named or [scan for uid in contours.drawn_on for scan in owners.get(uid, [])]
        # Contours on one reconstruction hold for the others of the same counts.
        named += [scan for scan in scans if any(scan.overlaps(each) and _share_frame(scan, each) for each in named)]
        homes = named or _owners(contours.entry, contours.frame_of_reference, all_scans)
        if own := [index for index, scan in enumerate(scans) if scan in homes]:
            found[min(own, key=lambda index: str(scans[index].start))].contours.append(contours)
    for each in found:
        chosen = [contours for contours in each.contours if is_preferred(contours.entry)]
        each.contours = [c for c in each.contours if c in chosen or not any(c.names & d.names for d in chosen)]
    return found


def _share_frame(a: Scan, b: Scan) -> bool:
    return a.series.frame_of_reference == b.series.frame_of_reference


def _owners(entry: Entry, frame_of_reference: str, scans: Sequence[Scan]) -> list[Scan]:
    """The scans in the same frame of reference. Some exports give one to all days, so study and time decide too."""
    same = [scan for scan in scans if frame_of_reference and scan.series.frame_of_reference == frame_of_reference]
    study = study_of(entry)
    same = [scan for scan in same if study_of(scan.entry) == study] or same
    if entry.modality != "CT" or (when := acquired(entry)) is None:
        return same
    apart = [abs(scan.start - when) if scan.start else timedelta() for scan in same]
    return [scan for scan, own in zip(same, apart, strict=True) if own <= min(apart) + _SAME_VISIT]


def _with_ct(scan: Scan, entries: list[Entry], is_preferred: Callable[[Entry], bool]) -> Companions:
    cts, fault = [], None
    for entry in [entry for entry in entries if is_preferred(entry)] or entries:
        try:
            cts.append(Scan(entry, entry.read()))
        except InputError as error:
            fault = error
    best = best_ct([ct.series for ct in cts if coverage(ct.series.grid, scan.series.grid)], scan.series)
    return Companions(next((ct for ct in cts if ct.series is best), None), [], None if best else fault)


def _read_contours(entry: Entry, header: Header) -> Contours:
    dataset = header.dataset()
    with interpreting(header.label, "a structure set or segmentation"):
        regions = items(dataset, "StructureSetROISequence")
        names = [text(each, "ROIName") or text(each, "ROINumber") for each in regions]
        names += [text(each, "SegmentLabel") for each in items(dataset, "SegmentSequence")]
        frame = text(next(iter(regions), Dataset()), "ReferencedFrameOfReferenceUID")
        series = items(dataset, "ReferencedSeriesSequence") + [
            each
            for space in items(dataset, "ReferencedFrameOfReferenceSequence")
            for study in items(space, "RTReferencedStudySequence")
            for each in items(study, "RTReferencedSeriesSequence")
        ]
        return Contours(
            entry,
            header,
            text(dataset, "SOPInstanceUID"),
            frame or text(dataset, "FrameOfReferenceUID"),
            frozenset(name.casefold() for name in names),
            frozenset(text(each, "SeriesInstanceUID") for each in series),
            text(first_item(dataset, "PredecessorStructureSetSequence"), "ReferencedSOPInstanceUID"),
        )
