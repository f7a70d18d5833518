"""The options of `tia`."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tracermap.dosimetry.registry import THERAPY_MODELS
from tracermap.imaging.errors import InputError
from tracermap.imaging.nuclides import Nuclide
from tracermap.imaging.units import factor_to, quantity, split_quantity
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import (
    Computing,
    Products,
    Reading,
    Source,
    Tables,
    Writing,
    choice,
    output,
    path,
)
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.options.methods import HEADING, Method, method_option
from tracermap.pipelines.tia.image_options import Choosing, Registration, ScanContours
from tracermap.pipelines.train.options import agent_option


class ReleaseLimit(NamedTuple):
    value: float
    units: str
    """MBq, uSv/h or cps."""


def _release_limit(value: Any, source: str) -> ReleaseLimit:
    written = parsers.text(value, source)
    unit = (split_quantity(written) or (0, ""))[1]
    for units in ("MBq", "uSv/h", "uGy/h", "cps"):
        if factor_to(unit, units):  # a table's air kerma is read as a dose rate too
            return ReleaseLimit(quantity(written, units, source), units.replace("Gy", "Sv"))
    raise InputError(source, f"{value!r} is not a dose rate, count rate or activity. Write it like 20uSv/h or 800MBq.")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    heading: ClassVar[str] = "Tables"

    kind: str = choice(
        "What a table's curves are of. auto goes by the name; else a probe's, or one starting near 1, is whole-body.",
        *("auto", "whole-body", "organ", "blood"),
        default="auto",
    )
    date_order: str | None = choice("How to read dates such as 01/02/2024.", "dmy", "mdy")


@dataclass(frozen=True, kw_only=True)
class TiaOptions:
    """Map time-integrated activity from serial SPECT, or fit a table of probe or organ readings."""

    source: tuple[Source, ...] = path(
        "The scans, in any order, a patient's whole folder, or one table.", position="SOURCE", repeatable=True
    )
    out: str | None = output("The folder to write.")
    contours: ScanContours
    method: Method = method_option(THERAPY_MODELS, "ml")
    agent: str | None = agent_option("DICOM or a sidecar may state it.", heading=HEADING)
    model: str | None = path("A model file from tracermap train.", parse=parsers.text, heading=HEADING)
    prior: str | None = path(
        "A TOML file of the curves to expect, in place of the built-in one.", parse=parsers.text, heading=HEADING
    )
    previous: Source = path(
        "The result of an earlier cycle of this patient, whose kinetics let one scan or reading do.",
        "TIA_OUT",
        heading=HEADING,
    )
    predict: Nuclide | None = option(
        "Give the TIAc that this nuclide would have, such as Lu-177, from readings of a surrogate.",
        parsers.nuclide,
        placeholder="NUCLIDE",
        heading=HEADING,
    )
    release_limit: ReleaseLimit | None = option(
        "Add when each patient falls below a probe's reading or an activity, such as 20uSv/h or 800MBq.",
        _release_limit,
        placeholder="LIMIT",
        heading=HEADING,
    )
    choosing: Choosing
    registration: Registration
    table: TableOptions
    tables: Tables
    times: tuple[float, ...] | None = option(
        "Each scan's time since injection, in the order given, such as 4h,24h,96h.",
        parsers.hours,
        placeholder="TIMES",
        heading=Reading.heading,
    )
    """Hours."""
    reading: Reading
    products: Products
    writing: Writing
    computing: Computing


TIA = Job("tia", TiaOptions, "tracermap.pipelines.tia.job:run", THERAPY_MODELS)
