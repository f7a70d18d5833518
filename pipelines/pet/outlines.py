"""What the user drew, on the PET's grid or on the anatomy."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.masks import Mask, read_mask, require_filled, split_choice
from tracermap.imaging.regions import Region, joined, union
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.placement import Tissue
from tracermap.pipelines.options.groups import Masks, Source
from tracermap.pipelines.pet.anatomy import Registered
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import note_mask

_MASK_ENDINGS = (".gz", ".nii", ".nrrd", ".dcm", ".mgz", ".mgh", ".hdr", ".img", ".tsv", ".csv", ".xlsx", ".txt")
"""They show that a region which does not exist was meant as a file."""


@dataclass(frozen=True)
class Drawing:
    mask: Mask
    """With its regions on the PET's voxels."""
    grid: Grid
    """Those voxels, in the coordinates that it was drawn in."""
    is_carried: bool = False


@dataclass(frozen=True)
class Outline:
    """One region, chosen in a drawing."""

    drawing: Drawing
    wanted: str | None
    """Its name among the drawing's regions, unless it is all of them."""

    def among(self, mask: Mask, name: str) -> Region:
        """`mask` is the drawing's, on any grid."""
        return joined(mask.find(self.wanted, "--regions") if self.wanted else mask.regions, name)


@dataclass(frozen=True)
class Outlines:
    labels: Drawing | None
    fitted: Drawing | None
    reference_outline: Outline | None
    reference: Region | None
    vessel: Region | None

    @property
    def regions(self) -> list[Region]:
        return self.labels.mask.regions if self.labels else []

    @property
    def mask_regions(self) -> list[Region]:
        return self.fitted.mask.regions if self.fitted else []

    def mask(self, grid: Grid) -> Array | None:
        return union(self.mask_regions, grid.shape) if self.mask_regions else None

    def require_on(self, image: MaskedImage[Frames]) -> None:
        tissue = Tissue(image, shows_body=True)
        tissue.require_under(self.regions, "--regions")
        tissue.require_under(self.mask_regions, "--mask")
        tissue.require_under([self.reference] if self.reference else [], "--reference", is_reference=True)


def is_region_name(source: Source) -> bool:
    """Text that is no file, and does not look like the path of one."""
    is_text = isinstance(source, str) and not os.path.exists(split_choice(source)[0])
    return (
        is_text
        and os.sep not in source
        and Path(source.rpartition(":")[0] or source).suffix.lower() not in _MASK_ENDINGS
    )


def read_outlines(
    masks: Masks, reference: Source, vessel: Source, grid: Grid, registered: Registered | None, record: Record
) -> Outlines:
    """`reference` and `vessel` are masks, or names in `--regions`."""
    drawings = []

    def drawing(role: str, source: Source) -> Drawing:
        drawings.append(_drawing(role, source, grid, registered, record))
        return drawings[-1]

    def single(role: str, source: Source) -> tuple[Outline, Region] | tuple[None, None]:
        if source is None:
            return None, None
        if labels and is_region_name(source):
            outline = Outline(labels, source)
        elif isinstance(source, str) and not os.path.exists(split_choice(source)[0]):
            raise InputError(source, f"there is no such file. Give --{role} a mask, or a name or label in --regions.")
        else:
            outline = Outline(drawing(role, source), None)
            if len(found := outline.drawing.mask.regions) > 1 and not split_choice(source)[1]:
                raise InputError(
                    source, f"it holds {len(found)} regions. Choose the {role} among them, as in FILE:{found[0].name}."
                )
        if not (region := outline.among(outline.drawing.mask, role)).size:
            raise InputError(source, f"the {role} region is empty or outside the image. Choose another.")
        return outline, region

    labels = None if masks.regions is None else drawing("regions", masks.regions)
    fitted = None if masks.mask is None else drawing("mask", masks.mask)
    outline, region = single("reference", reference)
    outlines = Outlines(labels, fitted, outline, region, single("blood", vessel)[1])
    if registered and drawings and not any(each.is_carried for each in drawings):
        record.warn("Every mask lies on the PET's own grid, so none was moved with --anat.")
    return outlines


def _drawing(role: str, source: Source, grid: Grid, registered: Registered | None, record: Record) -> Drawing:
    if registered is None:
        found = Drawing(read_mask(source, grid), grid)
    else:
        # A bare array has no geometry but that of the image whose shape it has.
        is_array = isinstance(source, np.ndarray)
        own = registered.anatomy.grid if is_array and source.shape == registered.anatomy.grid.shape[::-1] else grid
        first = own if is_array else registered.pet_grid
        mask = read_mask(source, first, allow_empty=True)
        place = registered.pet_grid if (is_carried := registered.carries(mask)) else grid
        found = Drawing(require_filled(mask if place.matches(first) else mask.on(place)), place, is_carried)
        how = "was carried along with the anatomy" if is_carried else "was drawn on the PET, and stayed in place"
        record.step(f"The mask of --{role} {how}.")
    note_mask(record, role, found.mask)
    return found
