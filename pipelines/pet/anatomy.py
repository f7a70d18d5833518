"""The MR or CT on which the masks were drawn, registered to the PET."""

from dataclasses import dataclass, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.load import load_anatomy
from tracermap.imaging.masks import Mask
from tracermap.imaging.registration.pictures import Picture, binning
from tracermap.imaging.registration.warp import Warp
from tracermap.imaging.series import Series
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.checks import ANATOMY, Outcome, note_check
from tracermap.pipelines.results.pet import ANATOMY_LEVELS, Anatomy
from tracermap.pipelines.results.record import Record

_ANATOMY_VOXELS, _PET_VOXELS = 2_500_000, 2_000_000
_AIR_HU = -1000
_CITATION = "Maes F, Collignon A, Vandermeulen D, Marchal G, Suetens P. IEEE Trans Med Imaging 1997;16:187-198."


@dataclass(frozen=True)
class Registered:
    anatomy: Series
    pet: Series
    found: Anatomy

    @property
    def pet_grid(self) -> Grid:
        """The PET's voxels in the anatomy's coordinates, so that a mask laid on them is carried along."""
        return replace(self.pet.grid, affine=np.linalg.inv(self.found.to_pet) @ self.pet.grid.affine)

    def carries(self, mask: Mask) -> bool:
        """All but a mask that has the PET's grid or frame of reference, and not the anatomy's."""

        def is_drawn_on(series: Series) -> bool:
            same_frame = bool(mask.frame_of_reference) and mask.frame_of_reference == series.frame_of_reference
            return same_frame or (mask.grid is not None and mask.grid.matches(series.grid))

        return is_drawn_on(self.anatomy) or not is_drawn_on(self.pet)


def open_anatomy(source: Source, pet: Series, record: Record) -> Series:
    anatomy = load_anatomy(source)
    if anatomy.voxels.shape[0] > 1 or min(anatomy.grid.shape) < 4:
        raise InputError(anatomy.source, "it is not one volume of several slices. Give --anat a 3D MR or CT.")
    # A mirror image of a head registers almost as well as the head.
    if not anatomy.grid.is_oriented:
        raise InputError(anatomy.source, "it does not state its orientation. Give --anat as DICOM, NIfTI or .mgz.")
    if not pet.grid.is_oriented:
        raise InputError(pet.source, "it does not state its left and right, which --anat needs. Give --orientation.")
    if pet.patient.differs_from(anatomy.patient):
        raise InputError(anatomy.source, "it is of another patient than the PET. Give --anat their own MR or CT.")
    record.patients.add(anatomy.patient)
    record.add_input("anat", anatomy.files)
    return anatomy


def register_anatomy(
    anatomy: Series, series: Series, image: TimedImage[Frames], engine: Engine, record: Record
) -> Registered:
    """`image` is the series after motion correction."""
    from tracermap.imaging.registration.anatomy import align_anatomy

    voxels = anatomy.voxels if anatomy.voxels.seekable else engine.stage(anatomy.voxels)
    own, pet = Picture.of(voxels, 0, anatomy.grid, _ANATOMY_VOXELS), _counts(image)
    # Beyond its circle of view a CT is padded with values far below air.
    own = replace(own, values=np.maximum(own.values, _AIR_HU))
    alignment = align_anatomy(own, pet)
    if not alignment.is_match:
        raise InputError(
            anatomy.source,
            "it could not be registered to the PET: in no pose do the two show the same anatomy. Check that --anat is "
            "of this patient and this part of the body, and that both headers have the right orientation.",
        )
    note_check(record, ANATOMY, Outcome.PASSED)
    back = Warp(np.linalg.inv(alignment.to_pet))
    moved = float(np.linalg.norm(back.to_target(own.body) - own.body, axis=1).mean())
    record.note(anatomy_moved_mm=round(moved, 2), anatomy_edge_agreement=round(alignment.edge_agreement, 2))
    record.step(
        f"The anatomy was registered rigidly to the summed PET by mutual information, and moved by {moved:.1f} mm.",
        _CITATION,
    )
    carried = back.sample(own.values, own.grid, pet.grid, spline=False)
    found = Anatomy(alignment.to_pet, moved, alignment.edge_agreement, pet.grid, _shades(carried), _shades(pet.values))
    return Registered(anatomy, series, found)


def _counts(image: TimedImage[Frames]) -> Picture:
    """The frames summed by the counts that they hold, which gives the least noise, and weight to the early flow."""
    frames, factors = image.segments[0].timing, binning(image.grid, _PET_VOXELS)
    weights = frames.duration * np.exp(-frames.decay_rate * (frames.mid - frames.mid[0]))
    total = np.zeros(image.grid.binned(factors).shape, np.float32)
    for frame, weight in enumerate(weights.tolist()):
        total += weight * Picture.binned(image.voxels, frame, image.grid, factors).values
    return Picture(total, image.grid.binned(factors))


def _shades(values: Array) -> Array:
    low, high = np.nanpercentile(values.ravel()[::7], [2, 99.5])
    shares = np.nan_to_num(np.clip((values - low) / (high - low), 0, 1))
    return np.asarray(np.rint(shares * (ANATOMY_LEVELS - 1)), np.uint8)
