"""Head motion: a cheap check, and rigid realignment of every frame to where the head was at the start."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.registration import Picture, binning, displacement, rigid
from tracermap.imaging.resample import Transform, resample, resample_frame
from tracermap.kinetics.frames import Frames
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.record import Record
from tracermap.pipelines.voxelwise import Image

_CHECK_VOXELS, _REGISTER_VOXELS = 20_000, 150_000
_SUSPECT_MM, _MOVED_MM = 0.8, 1.0
_LONGEST_HEAD_SCAN_MM = 400
_MEMORY = 0.6
"""The weight of the earlier frames in the running reference. It follows the contrast as that changes."""


@dataclass(frozen=True)
class Motion:
    minutes: Array
    translation_mm: Array
    rotation_degrees: Array
    """Both (frames, 3), along left, posterior and superior."""
    displacement_mm: Array
    corrected: bool


def correct_motion(image: Image[Frames], mode: str, engine: Engine, record: Record) -> Motion | None:
    """Replace the image's voxels with realigned ones, if that is wanted or needed."""
    if mode == "off":
        return None
    frames, grid = image.segments[0].timing, image.grid
    # Rigid motion is a head's, and slices scanned at different times cannot be mixed.
    if len(frames) < 2 or min(grid.shape) < 8 or len(image.segments) > 1:
        if mode == "on":
            raise InputError(image.source, "it has too few frames or slices, or several beds, to realign. Use --motion off.")
        return None
    if mode == "auto" and grid.shape[0] * grid.spacing[0] > _LONGEST_HEAD_SCAN_MM:
        record.step("Motion was not checked, since the image covers more than a head.")
        return None
    first, suspected = _check(image, frames)
    if mode == "auto" and suspected < _SUSPECT_MM:
        record.results["motion_mm"] = round(suspected, 2)
        record.step("A check of the frames found no head motion.")
        return None
    transforms, distances = _register(image, first)
    corrected = mode == "on" or distances.max() > _MOVED_MM
    record.results["motion_mm"] = round(float(distances.max()), 2)
    if corrected:
        store = engine.store(image.voxels.shape)
        tasks = [
            partial(resample_frame, image.voxels, frame, grid, grid, transform if far > 0.1 else None, store, frame, spline=True, extend=True)
            for frame, (transform, far) in enumerate(zip(transforms, distances, strict=True))
        ]
        list(engine.map(tasks, "Realigning", task_bytes=150e6, here=True))
        image.voxels = store
        record.warn(f"The head moved by up to {distances.max():.1f} mm. The frames were realigned; attenuation was not redone.")
    record.step(
        "Each frame was registered rigidly to those before it by mutual information"
        + (", and resampled." if corrected else f"; none had moved by {_MOVED_MM:g} mm, so none was resampled."),
        "Lowekamp BC, Chen DT, Ibáñez L, Blezek D. The design of SimpleITK. Front Neuroinform 2013;7:45.",
    )
    parameters = np.array([transform.GetParameters() for transform in transforms])
    return Motion(frames.mid, parameters[:, 3:], np.degrees(parameters[:, :3]), distances, corrected)


def _check(image: Image[Frames], frames: Frames) -> tuple[int, float]:
    """The first frame with enough signal, and an estimate of the largest displacement since, in mm.

    Each frame is regressed on its predecessor's values, which absorbs changes of contrast, and on the changes that
    six small rigid moves would make to it.
    """
    factors = binning(image.grid, _CHECK_VOXELS)
    grid, voxels = image.grid.binned(factors), image.voxels
    coarse = [
        np.concatenate([bin_volume(voxels.read_frame(frame, s), factors) for s in voxels.piece_slices(factors[0])])
        for frame in range(len(frames))
    ]
    small = np.nan_to_num(np.array(coarse), posinf=0, neginf=0)
    level = small.mean(axis=(1, 2, 3))
    first = int(np.argmax(level >= 0.7 * level[: max(np.searchsorted(frames.start, frames.start[0] + 5), 1)].max()))
    small = _smoothed(small[first:] / np.maximum(level[first:], 1e-30)[:, None, None, None])
    body = small.mean(axis=0) > 0.15 * np.percentile(small.mean(axis=0), 99)
    if len(small) < 2 or body.sum() < 100 or min(small.shape[1:]) < 3:
        return first, 0.0
    place = (np.argwhere(body) - np.argwhere(body).mean(axis=0)) * grid.spacing
    radius = np.sqrt(np.mean(place**2) * 2)
    middle = (small[1:] + small[:-1]) / 2
    slopes = np.stack([slope[:, body] for slope in np.gradient(middle, *grid.spacing, axis=(1, 2, 3))], axis=-1)
    value = middle[:, body, None]
    terms = np.concatenate([slopes, np.cross(place / radius, slopes), value, value**2, np.ones_like(value)], axis=-1)
    change = np.diff(small, axis=0)[:, body, None]
    steps = np.linalg.pinv(terms.mT @ terms, hermitian=True) @ (terms.mT @ change)
    return first, float(np.linalg.norm(np.cumsum(steps[:, :6, 0], axis=0), axis=1).max())


def _smoothed(volumes: Array) -> Array:
    for axis in (1, 2, 3):
        lanes = np.moveaxis(volumes, axis, 0)
        lanes[1:-1] = (lanes[:-2] + lanes[2:]) / 4 + lanes[1:-1] / 2
    return volumes


def _register(image: Image[Frames], first: int) -> tuple[list[Transform], Array]:
    """The nearly empty frames before `first` are taken not to have moved."""
    import SimpleITK as sitk

    def picture(frame: int) -> Picture:
        return Picture.of(image.voxels, frame, image.grid, _REGISTER_VOXELS).compressed()

    reference = picture(first)
    body = reference.body
    transforms = [sitk.Euler3DTransform((reference.centre * [-1, -1, 1]).tolist())] * (first + 1)
    for frame in range(first + 1, image.voxels.shape[0]):
        moving = picture(frame)
        transforms.append(rigid(reference, moving, transforms[-1]))
        aligned = resample(moving.values, moving.grid, reference.grid, 1, np.nan, transforms[-1])
        aligned = np.where(np.isfinite(aligned), aligned, reference.values)
        reference = Picture(_MEMORY * reference.values + (1 - _MEMORY) * aligned, reference.grid)
    return transforms, np.array([displacement(transform, body) for transform in transforms])
