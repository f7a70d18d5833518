"""The options of `pet`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tracermap.imaging.errors import InputError
from tracermap.kinetics.registry import PET_MODELS
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import COMMON, option
from tracermap.pipelines.options.groups import (
    DECAY_REFERENCES,
    Computing,
    Masks,
    Products,
    ReadingFrames,
    Source,
    Tables,
    Writing,
    choice,
    output,
    path,
    switch,
)
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.options.methods import HEADING, Method, method_option
from tracermap.pipelines.options.resolution import Resolution, resolution


@dataclass(frozen=True, kw_only=True)
class BloodOptions:
    heading: ClassVar[str] = "Blood"

    blood: tuple[Source, ...] = path(
        "A table of arterial samples, or blood from the scan: a mask, a name in --regions, a table's column, or auto "
        "for the aorta. Repeat it for autosampler and manual files.",
        "FILE|MASK|NAME|auto",
        repeatable=True,
        heading=COMMON,
    )
    population_input: Source = path("A blood table of any scale, for the time before a late scan began.")
    delay: float | Literal["auto"] | None = option(
        "How much later blood reaches the tissue, such as 10s. The default is auto, but 0s for the graphical methods.",
        parsers.or_words({"auto": "auto"}, parsers.in_units("min", positive=False)),
        placeholder="TIME",
    )
    """Minutes."""
    blood_volume: float | Literal["auto"] | None = option(
        "The share of blood in tissue: auto, or such as 0.05. The default is auto or 0, as for --delay.",
        parsers.blood_fraction,
    )
    blood_units: str | None = option("The blood's units, such as kBq/mL.", parsers.text, placeholder="UNITS")
    blood_decay_corrected_to: str | None = choice(
        "What the blood is corrected to, if not as BIDS has it.", *DECAY_REFERENCES
    )
    dispersion: float | None = option(
        "The autosampler's dispersion constant, such as 2.6s.",
        parsers.in_units("s", positive=False),
        placeholder="TIME",
    )
    """Seconds."""
    plasma_ratio: float | None = option("Plasma over whole blood, where no plasma was measured.", parsers.number())
    no_metabolites: bool = switch("All of the plasma's activity is parent tracer, so no parent fraction is needed.")
    glucose: float | None = option(
        "The plasma's glucose, such as 5.5mmol/L or 99mg/dL. With --lumped-constant it adds mrglu.", parsers.glucose
    )
    """mmol/L."""
    lumped_constant: float | None = option("FDG's uptake over that of glucose, such as 0.65.", parsers.number())
    free_fraction: float | None = option(
        "The share of the plasma's tracer that is free, such as 0.05. It adds dv_fp.", parsers.fraction
    )

    def __post_init__(self) -> None:
        if self.glucose is not None and self.lumped_constant is None:
            raise InputError("--glucose", "mrglu also needs the tissue's lumped constant. Give --lumped-constant.")
        if self.glucose is None and self.lumped_constant is not None:
            raise InputError("--lumped-constant", "mrglu also needs the plasma's glucose. Give --glucose.")


@dataclass(frozen=True, kw_only=True)
class AnatomyOptions:
    heading: ClassVar[str] = Masks.heading

    anat: Source = path("The MR or CT on which the masks were drawn. It is registered rigidly to the PET.", "IMAGE")
    resolution: Resolution = option(
        "The image's FWHM, such as 6mm or 6mm,6mm,5mm. It adds results without partial volume. auto estimates it.",
        resolution,
        default="off",
        placeholder="off|auto|FWHM",
    )


@dataclass(frozen=True, kw_only=True)
class PetOptions:
    """Map DV, DVR and other kinetic parameters from dynamic PET, or fit a table of regional curves."""

    source: tuple[Source, ...] = path(
        "A DICOM folder, zip or file, NIfTI, ECAT or table. Several runs of one injection are joined.",
        position="SOURCE",
        repeatable=True,
    )
    out: str | None = output("The folder to write.")
    arterial: BloodOptions
    reference: Source = path(
        "The reference region: a mask, a name or label in --regions, or a table's column.", "REGION"
    )
    masks: Masks
    anatomy: AnatomyOptions
    method: Method = method_option(PET_MODELS, "pooled")
    end: float | None = option(
        "Leave out frames that end later than this, such as 70min.",
        parsers.in_units("min"),
        placeholder="TIME",
        heading=HEADING,
    )
    """Minutes."""
    faulty_frames: str = choice(
        "What to do with a frame that lies far off the curve of the others.",
        *("drop", "keep"),
        default="drop",
        heading=HEADING,
    )
    motion: str = choice(
        "Realign the frames. auto does so only if the head has moved.",
        *("auto", "on", "off"),
        default="auto",
        heading="Head motion",
    )
    reading: ReadingFrames
    tables: Tables
    products: Products
    writing: Writing
    computing: Computing


PET = Job("pet", PetOptions, "tracermap.pipelines.pet.job:run", PET_MODELS)
