"""The options of `dose`."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

from tracermap.imaging import nuclides
from tracermap.imaging.errors import InputError
from tracermap.imaging.units import factor_to, quantity, split_quantity
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import Parser, option
from tracermap.pipelines.options.groups import (
    Computing,
    Contours,
    Products,
    Source,
    Writing,
    choice,
    output,
    path,
    switch,
)
from tracermap.pipelines.options.job import Job

METHODS = MONTE_CARLO, LOCAL, KERNEL = "monte-carlo", "local", "kernel"
_CENTIMETRES = {"cm": 1, "m": 100, "mm": 0.1, "in": 2.54}


def _between(units: str, least: float, most: float) -> Parser:
    def parse(value: Any, source: str) -> float:
        if not least <= (found := quantity(parsers.text(value, source), units, source)) <= most:
            raise InputError(source, f"{value!r} is not between {least:g} and {most:g} {units}. Check its unit.")
        return found

    return parse


def _for_region(parse_amount: Parser, example: str) -> Parser:
    def parse(value: Any, source: str) -> tuple[str, float]:
        name, _, amount = parsers.text(value, source).rpartition("=")
        if not name.strip():
            raise InputError(source, f"{value!r} names no region. Write it like {example}.")
        return name.strip(), parse_amount(amount.strip(), source)

    return parse


def _height(value: Any, source: str) -> float:
    found, unit = split_quantity(parsers.text(value, source)) or (0.0, "")
    if not 40 <= (cm := found * _CENTIMETRES.get(unit.strip().lower(), 0)) <= 250:
        raise InputError(source, f"{value!r} is not a height between 40 and 250 cm with its unit. Write it like 175cm.")
    return cm


def _any_nuclide(value: Any, source: str) -> str:
    """The readers' spellings, or any symbol and mass number. The decay data then tell whether there is such a one."""
    text = re.sub(r"[\W_]", "", parsers.text(value, source).lower())
    if known := nuclides.by_name(text):
        return known.name
    found = re.fullmatch(r"(?P<symbol>[a-z]{1,2})(?P<mass>\d+[mn]?)", text)
    found = found or re.fullmatch(r"(?P<mass>\d+m??)(?P<symbol>[a-z]{1,2})", text)
    if found is None:
        raise InputError(source, f"{value!r} is not a nuclide. Write it like Lu-177.")
    return f"{found['symbol'].capitalize()}-{found['mass']}"


def _seed(value: Any, source: str) -> int:
    return abs(int(parsers.number(int, positive=False)(value, source)))


def _tia_units(value: Any, source: str) -> str:
    units = parsers.text(value, source)
    if not any(factor_to(units, each) for each in TIA_UNITS):
        raise InputError(source, f"{value!r} is not a unit of TIA. Write it like {', '.join(TIA_UNITS)}.")
    return units


TIA_UNITS = ("MBq*h/mL", "MBq*h", "h/mL", "h")
"""Those without a volume are for each voxel, and those without an activity for each unit that was injected."""


@dataclass(frozen=True, kw_only=True)
class DepositionOptions:
    heading: ClassVar[str] = "Where the energy goes, for scans"

    ct: tuple[Source, ...] = path(
        "The first scan's CT, in place of the one that tia kept. Repeat it to give each cycle's.",
        "SCAN",
        repeatable=True,
    )
    no_ct: bool = switch("Do not use the CT that tia kept.")
    noise: float | None = option(
        "The Monte Carlo noise to stay within, in voxels above a tenth of the greatest dose. The default is 2%.",
        parsers.fraction,
        placeholder="SHARE",
    )
    seed: int | None = option("Gives other random numbers than the default, 0.", _seed, placeholder="N")
    kernel: str | None = path("A voxel dose kernel as NIfTI. It implies --method kernel.", parse=parsers.text)
    kernel_units: str | None = option("Such as 'mGy/(MBq*s)'.", parsers.text, placeholder="UNITS")
    register: str | None = choice(
        "How later cycles are aligned with the first. The default, deformable, also follows each organ and lesion.",
        *("deformable", "rigid", "off"),
    )


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    heading: ClassVar[str] = "Dose from tables"

    patient: str | None = option(
        "Whose curves to take from a sheet of several patients or cycles, as their names begin.",
        parsers.text,
        placeholder="LABEL",
    )
    mass: tuple[tuple[str, float], ...] = option(
        "A region's mass, such as kidney=310g. Repeat it for each.",
        _for_region(_between("g", 1e-3, 3e5), "kidney=310g"),
        placeholder="NAME=MASS",
        repeatable=True,
    )
    """Grams."""
    weight: float | None = option(
        "The patient's, for blood and whole-body dose, such as 70kg.", _between("kg", 0.01, 500)
    )
    """kg."""
    height: float | None = option("For I-131 blood dose without blood samples, such as 175cm.", _height)
    """cm."""
    sex: str | None = choice("For I-131 blood dose without blood samples.", "female", "male")
    s_values: Source = path("A table of S values, which adds the dose from each region to the others.")
    s_units: str | None = option("Its units, if it does not state them.", parsers.text, placeholder="UNITS")


@dataclass(frozen=True, kw_only=True)
class Repair:
    heading: ClassVar[str] = "Biological effect"

    rbe: float | None = option(
        "The weight of the alpha particles' dose, such as 5. The default is 1.", parsers.number(), placeholder="FACTOR"
    )
    alpha_beta: float | None = option("The tissue's α/β, such as 2.6Gy.", parsers.in_units("Gy"), placeholder="DOSE")
    """Gy."""
    repair_half_time: float | None = option("Such as 2.8h.", parsers.in_units("h"), placeholder="TIME")
    """Hours."""
    effective_half_life: float | None = option(
        "Of the dose rate, for the BED of a TIA that has no fitted curve.", parsers.in_units("h"), placeholder="TIME"
    )
    """Hours."""


@dataclass(frozen=True, kw_only=True)
class Stated:
    heading: ClassVar[str] = "What the input leaves open"

    units: str | None = option("Those of a TIA map, such as 'MBq*h/mL'.", _tia_units, placeholder="UNITS")
    nuclide: str | None = option("Any of ICRP 107, such as I-131.", _any_nuclide, placeholder="NAME")
    activity: float | None = option("The injected activity, such as 7400MBq.", parsers.in_units("MBq"))
    """MBq."""


@dataclass(frozen=True, kw_only=True)
class DoseOptions:
    """Turn results of tia, or a TIA map, into absorbed dose."""

    dataset: tuple[Source, ...] = path(
        "The folder that tia wrote, or a TIA map. Several are one patient's cycles.",
        position="TIA_OUT",
        repeatable=True,
    )
    out: str | None = output("The folder to write.")
    method: str | None = choice("How the energy is deposited. The default is monte-carlo.", *METHODS)
    limit: tuple[tuple[str, float], ...] = option(
        "A region's greatest mean dose, such as blood=2Gy, which adds max_activity_gbq. Repeat it for each.",
        _for_region(parsers.in_units("Gy"), "blood=2Gy"),
        placeholder="NAME=DOSE",
        repeatable=True,
    )
    """Gy."""
    contours: Contours
    deposition: DepositionOptions
    table: TableOptions
    repair: Repair
    stated: Stated
    products: Products
    like: Source = path(
        "The first scan's DICOM, for --dicom-out and its CT, if tia did not read it there.",
        "SCAN",
        heading=Writing.heading,
    )
    writing: Writing
    computing: Computing


DOSE = Job("dose", DoseOptions, "tracermap.pipelines.dose.job:run")
