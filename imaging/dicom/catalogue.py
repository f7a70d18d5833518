"""The series in a folder or zip of DICOM files, and each one as a `Series`."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from pydicom import Dataset

from tracermap.imaging.archive import Listing
from tracermap.imaging.dicom.header import Header, read_header
from tracermap.imaging.dicom.planes import is_volume, planes_of
from tracermap.imaging.dicom.stack import DicomVoxels, arrange
from tracermap.imaging.dicom.timing import read_timeline, unwrap_midnight
from tracermap.imaging.dicom.values import lacks_attenuation_correction, read_amounts, read_units
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.series import Patient, Series
from tracermap.imaging.timeline import Facts


@dataclass
class Entry:
    """The files of one series."""

    listing: Listing
    headers: list[Header]

    @property
    def modality(self) -> str:
        return str(self.headers[0].get("Modality", ""))

    @property
    def number(self) -> str:
        return str(self.headers[0].get("SeriesNumber", ""))

    @property
    def uid(self) -> str:
        return str(self.headers[0].get("SeriesInstanceUID"))

    @cached_property
    def dataset(self) -> Dataset:
        return self.headers[0].dataset()

    def _text(self, keyword: str) -> str:
        with reading(self.headers[0].label, "DICOM"):
            return str(self.dataset.get(keyword) or "")

    @cached_property
    def patient(self) -> Patient:
        return Patient(*(self._text(f"Patient{key}") for key in ("ID", "Name", "BirthDate")))

    @property
    def title(self) -> str:
        description = self.patient.redact(self._text("SeriesDescription")[:64])
        return f"{self.number or self.uid} ({self.modality} {description!r}, {len(self.headers)} files)"

    @property
    def is_volume(self) -> bool:
        """Not a screenshot, projection, localiser or planar scan."""
        with reading(self.headers[0].label, "DICOM"):
            kinds = {*(self.dataset.get("ImageType") or []), *(self.dataset.get("SeriesType") or [])}
            picture = "Secondary Capture" in self.headers[0].kind
            return is_volume(self.dataset) and not picture and not kinds & {"LOCALIZER", "REPROJECTION", "MIP"}

    @property
    def is_attenuation_corrected(self) -> bool:
        with reading(self.headers[0].label, "DICOM"):
            return not lacks_attenuation_correction(self.dataset)

    @property
    def is_dynamic(self) -> bool:
        return "DYNAMIC" in self._text("SeriesType")

    def read(self) -> Series:
        source = str(self.listing.source)
        with reading(source, "a DICOM series that can be interpreted"):
            return self._read(source)

    def _read(self, source: str) -> Series:
        dataset, facts = self.dataset, Facts(source)
        if "GATED" in self._text("SeriesType"):
            raise InputError(
                source, "it is a gated series, whose gates are not times. Export an ungated reconstruction."
            )
        listed = [plane for header in self.headers for plane in planes_of(header, dataset.get("SeriesDate"))]
        unwrap_midnight(listed, dataset)
        grid, planes = arrange(listed, source)
        self._check_counts(len(planes), grid.shape[0], facts)
        series = Series(
            grid,
            DicomVoxels.of(planes, grid.shape[1:]),
            read_timeline(planes, dataset, facts),
            [self.listing.source] if self.listing.scratch else [header.path for header in self.headers],
            kind=self.headers[0].kind.removesuffix(" Storage"),
            modality=self.modality,
            patient=self.patient,
            dicom=dataset,
            keep_alive=self.listing.scratch,
        )
        read_amounts(series, dataset)
        read_units(series, planes, dataset)
        return series

    def _check_counts(self, frames: int, slices: int, facts: Facts) -> None:
        """The header's counts are upper limits, and cropping is common. Nobody crops one or two slices, though."""
        stated = int(self.dataset.get("NumberOfSlices") or 0)
        if frames == 1 and slices >= 16 and 0 < stated - slices <= 2:
            raise InputError(
                facts.source,
                f"slices are missing at one end: it has {slices} of {stated}. Copy the whole series again.",
            )
        if stated > slices:
            facts.warnings.append(f"The series has {slices} of the {stated} slices that its header allows.")
        if self.is_dynamic and (stated := int(self.dataset.get("NumberOfTimeSlices") or 0)) > frames:
            facts.warnings.append(f"The series has {frames} of the {stated} frames that its header allows.")


def catalogue(listing: Listing) -> list[Entry]:
    """Files that are not DICOM are passed over, and a file that appears twice counts once."""
    found: dict[str, dict[object, Header]] = defaultdict(dict)
    for file in listing.files:
        header = read_header(file, listing.label(file))
        if header is None:
            continue
        if (uid := header.get("SeriesInstanceUID")) is not None:
            # Some anonymisers give every file one SOPInstanceUID, so place and time are part of its identity.
            keys = ("SOPInstanceUID", "ImagePositionPatient", "AcquisitionTime", "FrameReferenceTime")
            found[uid].setdefault((*map(header.get, keys), header.pixel_bytes), header)
        elif "Image Storage" in header.kind:
            raise InputError(
                header.label, "it is cut off or damaged: its header ends early. Copy it again, or remove it."
            )
    entries = [Entry(listing, list(headers.values())) for headers in found.values()]
    return sorted(entries, key=lambda entry: (entry.number.zfill(12), entry.uid))
