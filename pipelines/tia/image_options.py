"""The options of `tia` that only scans have."""

from dataclasses import dataclass
from typing import ClassVar

from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import COMMON, option
from tracermap.pipelines.options.groups import Source, choice, path
from tracermap.pipelines.options.resolution import Resolution, resolution


@dataclass(frozen=True, kw_only=True)
class ScanContours:
    heading: ClassVar[str] = "Regions"

    regions: tuple[Source, ...] = path(
        "A label map, RTSTRUCT or SEG of regions for the table. FILE:liver,spleen chooses some. Repeat it for contours "
        "drawn on each scan.",
        "MASK",
        heading=COMMON,
        repeatable=True,
    )
    mask: Source = path("The voxels to fit. The default drops only background.", "MASK")
    regions_on: tuple[int, ...] = option(
        "Which scan, counting from 1 in the order given, the mask and regions were drawn on, if they do not tell. "
        "Give it once, or once for each --regions.",
        parsers.number(int),
        placeholder="N",
        repeatable=True,
    )
    resolution: Resolution = option(
        "The scans' FWHM, such as 13mm, for the partial-volume correction of the regions. auto estimates it.",
        resolution,
        default="auto",
        placeholder="auto|off|FWHM",
    )


@dataclass(frozen=True, kw_only=True)
class Choosing:
    heading: ClassVar[str] = "A patient's folder"

    injection: int | None = option(
        "Which injection, counting from 1 in the order of time, if the folder holds several.",
        parsers.number(int),
        placeholder="N",
    )
    without: tuple[str, ...] = choice(
        "What not to take from the folder. It may be repeated.", "ct", "contours", repeatable=True
    )


@dataclass(frozen=True, kw_only=True)
class Registration:
    heading: ClassVar[str] = "Registration"

    register: str = choice(
        "How later scans are aligned with the first. deformable also follows each organ and lesion.",
        *("deformable", "rigid", "off"),
        default="deformable",
    )
    ct: tuple[Source, ...] = path(
        "Each scan's CT, to register through. Repeat it, in the order of the scans.", "SCAN", repeatable=True
    )
