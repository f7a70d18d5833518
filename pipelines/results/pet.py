"""What `pet` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.kinetics.core.contract import Quantity, Setting
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.maps import View
from tracermap.pipelines.results.naming import Naming
from tracermap.pipelines.results.preview import Preview

ANATOMY_LEVELS = 64


@dataclass(frozen=True)
class RegionFits:
    """The curves that share one timing. A region that spans beds has a part in several of these."""

    rows: Array
    """Each curve's row of the table."""
    voxels: Array
    frames: Frames
    measured: Array
    predicted: Array
    """Both (frames, curves)."""


@dataclass(frozen=True)
class LoganPlot:
    """Logan's method on the same input, for comparison."""

    rows: Array
    t_star: float
    late: Array
    """The indices of the frames from t*."""
    x: Array
    y: Array
    """The plot's points, both (frames, curves)."""
    slopes: Array


@dataclass(frozen=True)
class Motion:
    minutes: Array
    translation_mm: Array
    rotation_degrees: Array
    """Both (frames, 3), along left, posterior and superior."""
    corrected: bool


@dataclass(frozen=True)
class Anatomy:
    """The MR or CT, as it was registered."""

    to_pet: Array
    """(4, 4), from the anatomy's RAS millimetres to the PET's."""
    moved_mm: float
    edge_agreement: float
    """How parallel the two images' edges lie: 0 by chance, and about 0.5 for a brain."""
    grid: Grid
    """The PET's, binned if that is large."""
    shades: Array
    pet_shades: Array
    """The anatomy and the summed PET on that grid, as whole numbers below `ANATOMY_LEVELS`."""


@dataclass(frozen=True)
class ImageInput:
    """Whole blood as the scan showed it."""

    frames: Frames
    measured: Array
    corrected: Array
    """The frame means before and after the correction for spill. Manual samples have not scaled them yet."""
    voxels: Region | None = None
    """Those that were averaged. A table has none."""
    recovery: float = 1.0
    """The share of the blood's concentration that those voxels show."""


@dataclass(frozen=True)
class PetImageDetails:
    view: View
    regions: list[Region] = field(default_factory=list)
    reference: Region | None = None
    motion: Motion | None = None
    anatomy: Anatomy | None = None
    preview: Preview | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PetResult(Result):
    """The result of `pet`. A folder from release 0.1.0 lacks the input function, the fits and the regions.

    Attributes
    ----------
    maps : dict of str to nibabel.Nifti1Image
        Each map by name. A table has none.
    table : list of dict
        The rows of ``regions.tsv``.
    tables : dict of str to list of dict
        The further tables: ``"fits"``, ``"stability"`` and, with blood, ``"input"``.
    warnings : list of str
        What needs attention.
    method : str
        The name of the method.
    title : str
        Its name in words.
    quantity : Quantity
        What it mainly estimates.
    settings : dict of str to Setting
        What was used for the whole study, such as t* and the delay.
    input_function : InputFunction or None
        The input as it was measured, before any delay, in Bq/mL.
    fits : list of RegionFits
        The regions' `measured` and `predicted` curves, with their `frames` and their `rows` of the table.
    in_becquerel : bool
        Whether those curves are in Bq/mL. A table without units keeps its own.
    logan : LoganPlot or None
        Logan's method on the same curves, for the report.
    image : PetImageDetails or None
        An image's `regions`, `reference` region, head `motion` and registered `anatomy`.
    image_input : ImageInput or None
        Where the blood was read from the scan: its `voxels`, and its `measured` and `corrected` curves.
    """

    command: ClassVar[str] = "pet"

    method: str
    title: str
    quantity: Quantity
    settings: dict[str, Setting] = field(default_factory=dict)
    input_function: InputFunction | None = None
    fits: list[RegionFits] = field(default_factory=list)
    in_becquerel: bool = True
    logan: LoganPlot | None = None
    image: PetImageDetails | None = None
    image_input: ImageInput | None = None

    def _write(self, folder: Path, naming: Naming) -> None:
        if self.image and self.image.anatomy:
            np.savetxt(folder / naming.name("anat_to_pet.txt"), self.image.anatomy.to_pet, "%.8f")
        super()._write(folder, naming)
