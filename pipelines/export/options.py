"""The options of `convert` and `tacs`."""

from dataclasses import dataclass

from tracermap.pipelines.options.groups import Computing, ReadingFrames, Source, Writing, output, path, switch
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """Write an image as NIfTI in Bq/mL, as stored, with a BIDS sidecar."""

    source: tuple[Source, ...] = path("A DICOM folder, zip or file, NIfTI or ECAT.", position="SOURCE", repeatable=True)
    out: str | None = output("The .nii.gz or .nii to write.")
    suv: bool = switch("Write SUV by body weight.")
    reading: ReadingFrames
    writing: Writing
    computing: Computing


@dataclass(frozen=True, kw_only=True)
class TacsOptions(ConvertOptions):
    """Write each region's mean curve as a table, with a sidecar."""

    out: str | None = output("The .tsv to write.")
    regions: Source = path("A label map, RTSTRUCT or SEG. FILE:liver,spleen chooses some.", "MASK")


CONVERT = Job("convert", ConvertOptions, "tracermap.pipelines.export.job:convert")
TACS = Job("tacs", TacsOptions, "tracermap.pipelines.export.job:tacs")
