"""The options of `dose`."""

from dataclasses import dataclass
from typing import ClassVar

from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import Computing, Contours, Products, Source, Writing, output, path
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class DepositionOptions:
    heading: ClassVar[str] = "Where the energy goes"

    ct: tuple[Source, ...] = path("The first scan's CT, for density.", "SCAN", repeatable=True)
    kernel: str | None = path(
        "A voxel dose kernel as NIfTI. The default is local deposition of electrons.", parse=parsers.text
    )
    kernel_units: str | None = option("Such as 'mGy/(MBq*s)'.", parsers.text, placeholder="UNITS")


@dataclass(frozen=True, kw_only=True)
class Repair:
    heading: ClassVar[str] = "Biologically effective dose"

    alpha_beta: float | None = option("The tissue's α/β, such as 2.6Gy.", parsers.in_units("Gy"), placeholder="DOSE")
    """Gy."""
    repair_half_time: float | None = option("Such as 2.8h.", parsers.in_units("h"), placeholder="TIME")
    """Hours."""


@dataclass(frozen=True, kw_only=True)
class DoseOptions:
    """Turn a result of tia into absorbed dose."""

    dataset: Source = path("The folder that tia wrote.", position="TIA_OUT")
    out: str | None = output("The folder to write.", position="OUT")
    contours: Contours
    deposition: DepositionOptions
    repair: Repair
    products: Products
    like: Source = path(
        "The first scan's DICOM, for --dicom-out, if it has moved since tia ran.", "SCAN", heading=Writing.heading
    )
    writing: Writing
    computing: Computing


DOSE = Job("dose", DoseOptions, "tracermap.pipelines.dose.job:run")
