"""Every job's options. The command line, the Python API and settings files are all derived from these classes."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tracermap.dosimetry.registry import METHODS as THERAPY_METHODS
from tracermap.kinetics.registry import METHODS as PET_METHODS

if TYPE_CHECKING:
    Source = Any
    """A path or, from Python, an image, array or table in memory."""
    Sources = Any
    PetMethod = str
    TherapyMethod = str
else:
    Source, Sources = str | None, list[str] | None
    PetMethod, TherapyMethod = Literal[tuple(PET_METHODS)], Literal[tuple(THERAPY_METHODS)]

Out = Annotated[Source, Parameter(name=["--out", "-o"])]
Reference = Literal["injection", "scan", "none"]

REPEATABLE = {"source", "blood", "ct", "sidecar", "derivatives", "participant_label"}
PATHS = {
    "source", "dataset", "blood", "ct", "sidecar", "derivatives", "out", "mask", "regions", "reference", "frames",
    "model", "prior", "kernel", "like",
}  # fmt: skip
RUN_CONTROL = {"out", "overwrite", "config", "quiet", "workers", "memory", "scheduler"}
"""These change where and how fast a job runs, never its numbers."""


@dataclass(kw_only=True)
class Writing:
    overwrite: bool = False
    """Replace earlier results. Nothing that tracermap did not write is removed."""
    config: str | None = None
    """A TOML file of options. Those given here win."""
    quiet: bool = False
    """Print only warnings and errors."""


@dataclass(kw_only=True)
class Running(Writing):
    workers: int | None = None
    """Threads to use. The default is one for each core."""
    memory: str = "2GB"
    """Memory to stay within. Larger images go through scratch files."""
    scheduler: str | None = None
    """The address of a dask.distributed scheduler to run on."""


@dataclass(kw_only=True)
class Mapping(Running):
    mask: Source = None
    """The voxels to fit. The default drops only background."""
    regions: Source = None
    """A label map, RTSTRUCT or SEG of regions for the table. FILE:liver,spleen chooses some."""
    dicom_out: bool = False
    """Also write the maps as DICOM, where the input was DICOM."""
    no_report: bool = False
    """Leave out report.html."""


@dataclass(kw_only=True)
class Reading:
    series: str | None = None
    """The number or UID of the DICOM series to use. Several are separated by commas."""
    units: str | None = None
    """The values' units, such as kBq/mL."""
    calibration: str | None = None
    """For an image in counts, such as 12.5Bq/mL/count or 9.4cps/MBq."""
    nuclide: str | None = None
    """Such as C-11 or Lu-177."""
    decay_corrected_to: Reference | None = None
    """What the values are corrected to. For therapy, scan means the activity present at each reading."""
    injected_at: Source = None
    """Such as 2024-03-01T10:00, or relative to the start of the scan, such as --injected-at=-30s."""
    activity: str | None = None
    """Injected, such as 7400MBq."""
    weight: str | None = None
    """The patient's, for SUV, such as 70kg."""
    affine: Annotated[Any, Parameter(parse=False)] = None
    """From Python: the affine of images given as bare arrays."""


@dataclass(kw_only=True)
class ReadingFrames(Reading):
    frames: Source = None
    """A table or .sif of frame starts and ends, counted from injection."""
    sidecar: Sources = None
    """A JSON sidecar to read before the file's own, such as the raw scan's for a preprocessed image."""


@dataclass(kw_only=True)
class PetModelling:
    reference: Source = None
    """The reference region: a mask, a name or label in --regions, or a table's column."""
    t_star: str = "auto"
    """Graphical methods use the frames that start at or after this time, such as 35min."""
    end: str | None = None
    """Leave out frames that end later than this, such as 70min."""
    delay: str | None = None
    """How much later blood reaches the tissue, such as 10s. The default is auto, but 0s for the graphical methods."""
    blood_volume: str | None = None
    """The share of blood in tissue: auto, or such as 0.05. The default is auto or 0, as for --delay."""
    k2_ref: str = "auto"
    """The reference's efflux rate k2', such as 0.149/min, or none to drop its term."""
    motion: Literal["auto", "on", "off"] = "auto"
    """Realign the frames. auto does so only if the head has moved."""
    blood_units: str | None = None
    """The blood's units, such as kBq/mL."""
    blood_decay_corrected_to: Reference | None = None
    """What the blood is corrected to, if not as BIDS has it."""
    dispersion: str | None = None
    """The autosampler's dispersion constant, such as 2.6s."""
    plasma_ratio: float | None = None
    """Plasma over whole blood, where no plasma was measured."""


@dataclass(kw_only=True)
class TherapyModelling:
    register: Literal["rigid", "deformable", "off"] = "rigid"
    """How later scans are aligned with the first."""
    model: Source = None
    """A model file from tracermap train."""
    prior: Source = None
    """A TOML file of the curves to expect, in place of the built-in one."""
    kind: Literal["auto", "whole-body", "organ"] = "auto"
    """What a table's curves are of. auto goes by the name; else a probe's, or one that starts near 1, is whole-body."""
    unweighted: bool = False
    """Give every reading the same weight in the classical fits."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read dates such as 01/02/2024."""


@dataclass(kw_only=True)
class MappingScans(Mapping):
    regions_on: int | None = None
    """Which scan, counting from 1 in the order given, the mask and regions were drawn on, if they do not tell."""


@dataclass
class PetOptions(Mapping, ReadingFrames, PetModelling):
    """Map DV, DVR and other kinetic parameters from dynamic PET, or fit a table of regional curves."""

    source: Sources = None
    """A DICOM folder, zip or file, NIfTI, ECAT or table. Several runs of one injection are joined."""
    out: Out = None
    """The folder to write."""
    _: KW_ONLY
    blood: Sources = None
    """A table of arterial samples. Repeat it for autosampler and manual files."""
    method: PetMethod = "pooled"
    """The model."""


@dataclass
class TiaOptions(MappingScans, Reading, TherapyModelling):
    """Map time-integrated activity from serial SPECT, or fit a table of probe or organ readings."""

    source: Sources = None
    """The scans, in any order, or one table."""
    out: Out = None
    """The folder to write."""
    _: KW_ONLY
    method: TherapyMethod = "ml"
    """The model."""
    times: Source = None
    """Each scan's time since injection, in the order given, such as 4h,24h,96h."""
    ct: Sources = None
    """Each scan's CT, to register through. Repeat it, in the order of the scans."""


@dataclass
class DoseOptions(MappingScans):
    """Turn a result of tia into absorbed dose."""

    dataset: Annotated[Source, Parameter(name="TIA_OUT")] = None
    """The folder that tia wrote."""
    out: Out = None
    """The folder to write."""
    _: KW_ONLY
    ct: Sources = None
    """The first scan's CT, for density."""
    kernel: Source = None
    """A voxel dose kernel as NIfTI. The default is local deposition of electrons."""
    kernel_units: str | None = None
    """Such as 'mGy/(MBq*s)'."""
    alpha_beta: str | None = None
    """For BED, such as 2.6Gy."""
    repair_half_time: str | None = None
    """For BED, such as 2.8h."""
    like: Source = None
    """The first scan's DICOM, for --dicom-out, if it has moved since tia ran."""


@dataclass(kw_only=True)
class TrainOptions(Writing):
    """Train a model file for a nuclide, a schedule and, if you have one, your own prior."""

    out: Out = None
    """The file to write."""
    nuclide: str | None = None
    """Such as I-131."""
    times: Source = None
    """Such as 0h,24h,48h,160h."""
    prior: Source = None
    """A TOML file of the curves to expect. The default is the nuclide's built-in one."""
    method: Literal["ml", "ml-paper"] = "ml"
    """What to train."""


@dataclass
class ConvertOptions(Running, ReadingFrames):
    """Write an image as NIfTI in Bq/mL, as stored, with a BIDS sidecar."""

    source: Sources = None
    """A DICOM folder, zip or file, NIfTI or ECAT."""
    out: Out = None
    """The .nii.gz or .nii to write."""
    _: KW_ONLY
    suv: bool = False
    """Write SUV by body weight."""


@dataclass
class TacsOptions(ConvertOptions):
    """Write each region's mean curve as a table, with a sidecar."""

    out: Out = None
    """The .tsv to write."""
    _: KW_ONLY
    regions: Source = None
    """A label map, RTSTRUCT or SEG. FILE:liver,spleen chooses some."""


@dataclass
class InspectOptions:
    """List each series found, and how its timing, units and decay reference were read."""

    dataset: Annotated[Source, Parameter(name="PATH")] = None
    """A folder, zip or file."""
    _: KW_ONLY
    json: bool = False
    """Print JSON."""


@dataclass
class BidsOptions(Mapping, Reading, PetModelling, TherapyModelling):
    """Run a cohort: a BIDS data set of PET, or a manifest table of therapy scans."""

    dataset: Annotated[Source, Parameter(name="BIDS_DIR")] = None
    """The data set, or the manifest."""
    out: Annotated[Source, Parameter(name="OUT")] = None
    """The derivatives folder to write."""
    level: Literal["participant", "group"] = "participant"
    """Fit each participant, or gather their results."""
    _: KW_ONLY
    participant_label: Annotated[Sources, Parameter(consume_multiple=True, alias="--participant_label")] = None
    """Only these participants, with or without sub-."""
    derivatives: Annotated[Sources, Parameter(consume_multiple=True)] = None
    """Folders of preprocessed images, segmentations and curves, such as PETPrep's."""
    seg: str | None = None
    """Which segmentation to use, by its seg- label, where there are several."""
    method: str | None = None
    """Any method of pet or, for a manifest, of tia."""


@dataclass
class DemoOptions(Running):
    """Simulate a PET and a SPECT export, run both jobs, and compare with the truth."""

    out: Annotated[Source, Parameter(name="OUT")] = None
    """The folder to write."""


JOBS: dict[str, tuple[type, str]] = {
    "demo": (DemoOptions, "demo.job:run"),
    "inspect": (InspectOptions, "inspection:run"),
    "convert": (ConvertOptions, "export:convert"),
    "tacs": (TacsOptions, "export:tacs"),
    "pet": (PetOptions, "pet.job:run"),
    "tia": (TiaOptions, "tia.job:run"),
    "train": (TrainOptions, "tia.trained:run"),
    "dose": (DoseOptions, "dose.job:run"),
    "bids": (BidsOptions, "cohort.job:run"),
}
"""Each command's options, and the function in this package that runs it."""
