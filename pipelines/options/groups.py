"""The options that several jobs have."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from tracermap.imaging.errors import InputError
from tracermap.imaging.nuclides import Nuclide
from tracermap.imaging.units import Calibration
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import COMMON, Parser, option
from tracermap.pipelines.options.network import Sending

Source = Any
"""A path or, from Python, an image, array or table in memory."""

DECAY_REFERENCES = ("injection", "scan", "none")


def switch(help: str, **details: Any) -> Any:
    return option(help, parsers.switch, default=False, placeholder="", **details)


def choice(help: str, *words: str, **details: Any) -> Any:
    return option(help, parsers.choice(*words), placeholder="|".join(words), **details)


def path(help: str, placeholder: str = "FILE", parse: Parser = parsers.one, **details: Any) -> Any:
    return option(help, parse, placeholder=placeholder, is_path=True, **details)


def output(help: str, **details: Any) -> Any:
    return path(help, "OUT", parsers.text, affects_numbers=False, **details)


@dataclass(frozen=True, kw_only=True)
class Writing:
    heading: ClassVar[str] = "Output and settings"

    overwrite: bool = switch(
        "Replace earlier results. Nothing that tracermap did not write is removed.", affects_numbers=False
    )
    config: str | None = option(
        "A TOML file of options. Those given here win.", parsers.text, placeholder="FILE", affects_numbers=False
    )
    quiet: bool = switch("Print only warnings and errors.", affects_numbers=False)


@dataclass(frozen=True, kw_only=True)
class Products:
    heading: ClassVar[str] = Writing.heading

    label: str | None = option("A pseudonym for the report's title.", parsers.label, placeholder="TEXT")
    dicom_out: bool = switch("Also write the maps as DICOM, where the input was DICOM.")
    no_report: bool = switch("Leave out report.html, and the comparisons with other methods that it shows.")
    sending: Sending

    @property
    def wants_dicom(self) -> bool:
        return self.dicom_out or self.sending.send is not None


@dataclass(frozen=True, kw_only=True)
class Computing:
    heading: ClassVar[str] = "Computing"

    workers: int | None = option(
        "Threads to use. The default is one for each core.", parsers.number(int), placeholder="N", affects_numbers=False
    )
    memory: float = option(
        "Memory to stay within. Larger images go through scratch files.",
        parsers.in_units("GB"),
        default="2GB",
        placeholder="SIZE",
        affects_numbers=False,
    )
    """GB."""
    scheduler: str | None = option(
        "The address of a dask.distributed scheduler to run on.",
        parsers.text,
        placeholder="ADDRESS",
        affects_numbers=False,
    )


def _renamings(value: Any, source: str) -> tuple[tuple[str, str], ...]:
    """HEADING=MEANING, separated by commas."""
    written = parsers.text(value, source)
    pairs = re.findall(r"\s*([^=]+?)\s*=\s*([^=,;\s][^=,;]*?)\s*(?:[,;]|$)", written)
    if not pairs or len(pairs) != written.count("="):
        raise InputError(source, f"{value!r} is not HEADING=MEANING. Write it like 'Zeit=time [min]'.")
    return tuple(pairs)


def _time_zone(value: Any, source: str) -> str:
    from zoneinfo import ZoneInfo

    name = parsers.text(value, source)
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(source, f"{name!r} is not a known time zone. Write it like Europe/Berlin.") from None
    return name


@dataclass(frozen=True, kw_only=True)
class Tables:
    heading: ClassVar[str] = "Tables"

    columns: tuple[tuple[tuple[str, str], ...], ...] = option(
        "What a column holds, such as 'Zeit=time [min]', 'Cp=plasma' or 'QC=ignore'. It may be repeated.",
        _renamings,
        placeholder="HEADING=MEANING",
        repeatable=True,
    )
    sheet: tuple[str, ...] = option(
        "The sheet of a workbook to read, if not all. It may be repeated.",
        parsers.text,
        placeholder="NAME",
        repeatable=True,
    )
    time_zone: str | None = option(
        "Where a table's dates and times were read off the clock, such as Europe/Berlin, for daylight saving.",
        _time_zone,
        placeholder="ZONE",
    )


@dataclass(frozen=True, kw_only=True)
class Masks:
    heading: ClassVar[str] = "Regions"

    regions: Source = path(
        "A label map, RTSTRUCT or SEG of regions for the table. FILE:liver,spleen chooses some.", "MASK", heading=COMMON
    )
    mask: Source = path("The voxels to fit. The default drops only background.", "MASK")


@dataclass(frozen=True, kw_only=True)
class Contours(Masks):
    regions_on: int | None = option(
        "Which scan, counting from 1 in the order given, the mask and regions were drawn on, if they do not tell.",
        parsers.number(int),
        placeholder="N",
    )


@dataclass(frozen=True, kw_only=True)
class Reading:
    heading: ClassVar[str] = "What the files leave open, or get wrong"

    series: str | None = option(
        "The number or UID of the DICOM series to use. Several are separated by commas.", parsers.text, placeholder="N"
    )
    units: str | None = option("The values' units, such as kBq/mL.", parsers.text, placeholder="UNITS")
    calibration: Calibration | None = option(
        "For an image in counts, such as 12.5Bq/mL/count or 9.4cps/MBq.", parsers.calibration
    )
    nuclide: Nuclide | None = option("Such as C-11 or Lu-177.", parsers.nuclide, placeholder="NAME")
    decay_corrected_to: str | None = choice(
        "What the values are corrected to. For therapy, scan means the activity present at each reading.",
        *DECAY_REFERENCES,
    )
    injected_at: float | datetime | None = option(
        "Such as 2024-03-01T10:00, or relative to the start of the scan, such as -30s.",
        parsers.moment,
        placeholder="TIME",
    )
    """A moment, or seconds from the start of the scan."""
    activity: float | None = option("The injected activity, such as 7400MBq.", parsers.in_units("MBq"))
    """MBq."""
    weight: float | None = option("The patient's weight, for SUV, such as 70kg.", parsers.in_units("kg"))
    """kg."""
    orientation: str | None = option(
        "For ECAT or Analyze: the patient's sides towards which the stored x, y and z run, such as LAS.",
        parsers.orientation,
        placeholder="AXES",
    )
    affine: Any = option("The affine of images that are given as bare arrays.", parsers.anything, on_command_line=False)


@dataclass(frozen=True, kw_only=True)
class ReadingFrames(Reading):
    frames: Source = path("A table or .sif of frame starts and ends, counted from injection.", parse=parsers.anything)
    sidecar: tuple[str, ...] = path(
        "A JSON sidecar to read before the file's own, such as the raw scan's for a preprocessed image.",
        parse=parsers.text,
        repeatable=True,
    )
