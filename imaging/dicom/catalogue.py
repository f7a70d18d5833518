"""The series in a folder or zip of DICOM files, and each one as a `Series`."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from pydicom import Dataset

from tracermap.imaging.archive import Listing
from tracermap.imaging.dicom.attributes import interpreting, number, text, words
from tracermap.imaging.dicom.clock import on_scanner_clock, scanner_zone, unrelated_clocks
from tracermap.imaging.dicom.header import Header, HeaderReader
from tracermap.imaging.dicom.planes import is_volume, planes_of, series_attributes
from tracermap.imaging.dicom.protocol import read_protocol
from tracermap.imaging.dicom.stack import DicomVoxels, arrange
from tracermap.imaging.dicom.timing import read_timeline
from tracermap.imaging.dicom.values import (
    body_weight,
    injected_activity,
    lacks_attenuation_correction,
    read_scale,
    tracer_name,
)
from tracermap.imaging.errors import InputError
from tracermap.imaging.series import Patient, Series
from tracermap.imaging.voxels import scaled


@dataclass(frozen=True)
class Entry:
    """The files of one series."""

    listing: Listing
    headers: list[Header]

    @property
    def modality(self) -> str:
        return self.headers[0].text("Modality")

    @property
    def number(self) -> str:
        return self.headers[0].text("SeriesNumber")

    @property
    def uid(self) -> str:
        return self.headers[0].text("SeriesInstanceUID")

    @property
    def key(self) -> str:
        """A short name where numbers repeat. Unlike the UID, it does not lead back to the patient."""
        return hashlib.sha256(self.uid.encode(errors="replace")).hexdigest()[:8]

    @cached_property
    def dataset(self) -> Dataset:
        with interpreting(self.headers[0].label):
            return series_attributes(self.headers[0].dataset())

    def _text(self, keyword: str) -> str:
        with interpreting(self.headers[0].label):
            return text(self.dataset, keyword)

    @cached_property
    def patient(self) -> Patient:
        return Patient(*(self._text(f"Patient{key}") for key in ("ID", "Name", "BirthDate")))

    @property
    def title(self) -> str:
        description = self.patient.redact(self._text("SeriesDescription")[:256])[:64]
        return f"{self.number or self.uid} ({self.modality} {description!r}, {len(self.headers)} files)"

    @property
    def is_volume(self) -> bool:
        """Not a screenshot, projection, localiser or planar scan."""
        with interpreting(self.headers[0].label):
            kinds = {*words(self.dataset, "ImageType"), *words(self.dataset, "SeriesType")}
            picture = "Secondary Capture" in self.headers[0].kind
            return is_volume(self.dataset) and not picture and not kinds & {"LOCALIZER", "REPROJECTION", "MIP"}

    @property
    def is_attenuation_corrected(self) -> bool:
        with interpreting(self.headers[0].label):
            return not lacks_attenuation_correction(self.dataset)

    @property
    def is_dynamic(self) -> bool:
        return "DYNAMIC" in self._text("SeriesType")

    def read(self) -> Series:
        source = str(self.listing.source)
        with interpreting(source, "a DICOM series that can be interpreted"):
            return self._read(source)

    def _read(self, source: str) -> Series:
        dataset = self.dataset
        if "GATED" in self._text("SeriesType"):
            raise InputError(
                source, "it is a gated series, whose gates are not times. Export an ungated reconstruction."
            )
        day = text(dataset, "SeriesDate")
        listed = [plane for header in self.headers for plane in planes_of(header, day)]
        zone = scanner_zone(listed, dataset)
        grid, planes = arrange(on_scanner_clock(listed, dataset, zone), source)
        incomplete = self._check_counts(len(planes), grid.shape[0], source)
        voxels = DicomVoxels.of(planes, grid.shape[1:])
        timeline = read_timeline(planes, dataset, zone, source, unrelated_clocks(listed, dataset))
        scale = read_scale(planes, dataset, grid.voxel_ml, source)
        activity, weight = injected_activity(dataset), body_weight(dataset)
        found = {"units": scale.units, "injected activity": activity, "body weight": weight}
        return Series(
            grid,
            scaled(voxels, scale.factor),
            replace(timeline, facts=timeline.facts.noting(found, *incomplete, *scale.warnings)),
            [self.listing.source] if self.listing.scratch else [header.path for header in self.headers],
            kind=self.headers[0].kind.removesuffix(" Storage"),
            modality=self.modality,
            units=scale.units.value,
            activity=activity.value,
            weight=weight.value,
            patient=self.patient,
            dicom=dataset,
            frame_of_reference=text(dataset, "FrameOfReferenceUID") or None,
            keep_alive=self.listing.scratch,
            tracer=tracer_name(dataset),
            protocol=read_protocol(dataset),
        )

    def _check_counts(self, frames: int, slices: int, source: str) -> list[str]:
        """The header's counts are upper limits, and cropping is common. Nobody crops one or two slices, though."""
        stated, warnings = int(number(self.dataset, "NumberOfSlices")), []
        if frames == 1 and slices >= 16 and 0 < stated - slices <= 2:
            raise InputError(
                source, f"slices are missing at one end: it has {slices} of {stated}. Copy the whole series again."
            )
        if stated > slices:
            warnings.append(f"The series has {slices} of the {stated} slices that its header allows.")
        if self.is_dynamic and (stated := int(number(self.dataset, "NumberOfTimeSlices"))) > frames:
            warnings.append(f"The series has {frames} of the {stated} frames that its header allows.")
        return warnings


def catalogue(listing: Listing) -> list[Entry]:
    """Files that are not DICOM are passed over, and a file that appears twice counts once."""
    found: dict[str, dict[object, Header]] = defaultdict(dict)
    reader = HeaderReader()
    for file in listing.files:
        header = reader.read(file, listing.label(file))
        if header is None:
            continue
        if uid := header.text("SeriesInstanceUID"):
            # Some anonymisers give every file one SOPInstanceUID, so place and time are part of its identity.
            keys = ("SOPInstanceUID", "ImagePositionPatient", "AcquisitionTime", "FrameReferenceTime")
            found[uid].setdefault((*map(header.text, keys), header.pixel_bytes), header)
        elif "Image Storage" in header.kind:
            raise InputError(
                header.label, "it is cut off or damaged: its header ends early. Copy it again, or remove it."
            )
    entries = [Entry(listing, list(headers.values())) for headers in found.values()]
    return sorted(entries, key=lambda entry: (entry.number.zfill(12), entry.uid))
