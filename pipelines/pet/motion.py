"""Head motion: a cheap check, and rigid realignment of every frame to where the head was at the start."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.registration import SIMPLEITK, Picture
from tracermap.imaging.resample import resample_frame
from tracermap.imaging.tracking import Tracker
from tracermap.kinetics.frames import Frames
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.record import Record
from tracermap.pipelines.voxelwise import Image

_PICTURE_VOXELS = 200_000
_CHECKED_PERIODS, _SHORTEST_PERIOD_MIN = 6, 0.95
_SUSPECT_MM, _MOVED_MM = 0.3, 0.8
_LONGEST_HEAD_SCAN_MM = 400


@dataclass(frozen=True)
class Motion:
    minutes: Array
    translation_mm: Array
    rotation_degrees: Array
    """Both (frames, 3), along left, posterior and superior."""
    corrected: bool


def correct_motion(image: Image[Frames], mode: str, engine: Engine, record: Record) -> Motion | None:
    """Replace the image's voxels with realigned ones, if that is wanted or needed."""
    if mode == "off":
        return None
    frames, grid = image.segments[0].timing, image.grid
    # Rigid motion is a head's, and slices scanned at different times cannot be mixed.
    if len(frames) < 2 or min(grid.shape) < 8 or len(image.segments) > 1:
        if mode == "on":
            raise InputError(
                image.source, "it has too few frames or slices, or several beds, to realign. Use --motion off."
            )
        return None
    if mode == "auto" and grid.shape[0] * grid.spacing[0] > _LONGEST_HEAD_SCAN_MM:
        record.step("Motion was not checked, since the image covers more than a head.")
        return None
    pictures = [Picture.of(image.voxels, frame, grid, _PICTURE_VOXELS) for frame in range(len(frames))]
    periods = _periods(frames, np.array([picture.values.mean() for picture in pictures]))
    if len(periods) < 2:
        return None

    def summed(chosen: Array) -> Picture:
        return Picture(
            np.sum([pictures[f].values * float(frames.duration[f]) for f in chosen], axis=0), pictures[0].grid
        )

    parts = np.array_split(np.arange(len(periods)), min(_CHECKED_PERIODS, len(periods)))
    checked = [summed(np.concatenate([periods[index] for index in part])) for part in parts]
    tracker = Tracker.around(checked[0])
    if mode == "auto" and tracker.distance(tracker.evident_moves(checked)).max() < _SUSPECT_MM:
        record.step("A check of the frames found no head motion.")
        return None
    poses = np.zeros((len(frames), 6))
    for period, pose in zip(periods, tracker.poses([summed(period) for period in periods]), strict=True):
        poses[period] = pose
    distances = tracker.distance(poses)
    corrected = mode == "on" or distances.max() > _MOVED_MM
    record.results["motion_mm"] = round(float(distances.max()), 2)
    if corrected:
        store = engine.store(image.voxels.shape)
        transforms = [
            tracker.transform(pose) if far > 0.1 else None for pose, far in zip(poses, distances, strict=True)
        ]
        tasks = [
            partial(resample_frame, image.voxels, frame, grid, grid, transform, store, frame, spline=True, extend=True)
            for frame, transform in enumerate(transforms)
        ]
        list(engine.map(tasks, "Realigning", task_bytes=150e6, here=True))
        image.voxels = store
        record.warn(
            f"The head moved by up to {distances.max():.1f} mm. The frames were realigned; attenuation was not redone."
        )
    outcome = ", and resampled." if corrected else f"; none had moved by {_MOVED_MM:g} mm, so none was resampled."
    record.step(f"Frames were registered rigidly on their fine detail{outcome}", SIMPLEITK)
    return Motion(frames.mid, poses[:, 3:], np.degrees(poses[:, :3]), corrected)


def _periods(frames: Frames, level: Array) -> list[Array]:
    """Runs of frames long enough to register. The nearly empty first frames are taken not to have moved."""
    early = level[: max(int(np.searchsorted(frames.start, frames.start[0] + 5)), 1)]
    periods: list[list[int]] = []
    for frame in range(int(np.argmax(level >= 0.7 * early.max())), len(frames)):
        # Every pose is measured against the first period, so that one gets more counts.
        if not periods or frames.duration[periods[-1]].sum() >= _SHORTEST_PERIOD_MIN * (1 + (len(periods) == 1)):
            periods.append([])
        periods[-1].append(frame)
    return [np.array(period) for period in periods]
