"""Head motion: a cheap check, and rigid realignment of every frame to where the head was at the start."""

from dataclasses import replace
from functools import partial

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.registration.mutual_information import SIMPLEITK
from tracermap.imaging.registration.pictures import Picture
from tracermap.imaging.registration.tracking import Tracker
from tracermap.imaging.registration.warp import Warp, resample_frame
from tracermap.imaging.resample import Transform
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results import checks
from tracermap.pipelines.results.checks import Outcome
from tracermap.pipelines.results.pet import Motion
from tracermap.pipelines.results.record import Record

_PICTURE_VOXELS = 200_000
_CHECKED_PERIODS, _SHORTEST_PERIOD_MIN = 6, 0.95
_SUSPECT_MM, _MOVED_MM, _STILL_MM = 0.3, 0.8, 0.1
_LONGEST_HEAD_SCAN_MM = 400


def correct_motion(
    image: TimedImage[Frames], mode: str, engine: Engine, record: Record
) -> tuple[TimedImage[Frames], Motion | None]:
    """The image, realigned if that is wanted or needed, and the motion if it was measured."""
    tracked = _track(image, mode, record) if _is_trackable(image, mode, record) else None
    if tracked is None:
        return image, None
    tracker, poses = tracked
    distances = tracker.distance(poses)
    corrected = bool(mode == "on" or distances.max() > _MOVED_MM)
    record.note(motion_mm=round(float(distances.max()), 2))
    outcome = ", and resampled." if corrected else f"; none had moved by {_MOVED_MM:g} mm, so none was resampled."
    record.step(f"Frames were registered rigidly on their fine detail{outcome}", SIMPLEITK)
    motion = Motion(image.segments[0].timing.mid, poses[:, 3:], np.degrees(poses[:, :3]), corrected)
    checks.note_check(record, checks.MOTION, Outcome.WARNED if distances.max() > _MOVED_MM else Outcome.PASSED)
    if not corrected:
        return image, motion
    record.warn(
        f"The head moved by up to {distances.max():.1f} mm. The frames were realigned; attenuation was not redone."
    )
    moves = [tracker.transform(pose) if far > _STILL_MM else None for pose, far in zip(poses, distances, strict=True)]
    return _realigned(image, moves, engine), motion


def _is_trackable(image: TimedImage[Frames], mode: str, record: Record) -> bool:
    """Rigid motion is a head's, and slices that were scanned at different times cannot be mixed."""
    grid = image.grid
    is_possible = image.voxels.shape[0] > 1 and min(grid.shape) >= 8 and len(image.segments) == 1
    if mode == "on" and not is_possible:
        raise InputError(
            image.source, "it has too few frames or slices, or several beds, to realign. Use --motion off."
        )
    if mode == "auto" and is_possible and grid.shape[0] * grid.spacing[0] > _LONGEST_HEAD_SCAN_MM:
        record.step("Motion was not checked, since the image covers more than a head.")
        checks.note_check(record, checks.MOTION, Outcome.NOT_RUN, "The image covers more than a head.")
        return False
    if mode == "off":
        checks.note_check(record, checks.MOTION, Outcome.OFF, "--motion is off.")
    elif not is_possible:
        checks.note_check(
            record, checks.MOTION, Outcome.NOT_RUN, "There are too few frames or slices, or several beds."
        )
    return is_possible and mode != "off"


def _track(image: TimedImage[Frames], mode: str, record: Record) -> tuple[Tracker, Array] | None:
    """Each frame's pose, unless a quick check finds the head still."""
    frames = image.segments[0].timing
    pictures = [Picture.of(image.voxels, frame, image.grid, _PICTURE_VOXELS) for frame in range(len(frames))]
    periods = _periods(frames, np.array([picture.values.mean() for picture in pictures]))
    if len(periods) < 2:
        checks.note_check(record, checks.MOTION, Outcome.NOT_RUN, "The scan is too short.")
        return None

    def summed(chosen: Array) -> Picture:
        values = np.sum([pictures[f].values * float(frames.duration[f]) for f in chosen], axis=0)
        return Picture(values, pictures[0].grid)

    parts = np.array_split(np.arange(len(periods)), min(_CHECKED_PERIODS, len(periods)))
    checked = [summed(np.concatenate([periods[index] for index in part])) for part in parts]
    tracker = Tracker.around(checked[0])
    if mode == "auto" and tracker.distance(tracker.evident_moves(checked)).max() < _SUSPECT_MM:
        record.step("A check of the frames found no head motion.")
        checks.note_check(record, checks.MOTION, Outcome.PASSED)
        return None
    poses = np.zeros((len(frames), 6))
    for period, pose in zip(periods, tracker.poses([summed(period) for period in periods]), strict=True):
        poses[period] = pose
    return tracker, poses


def _realigned(image: TimedImage[Frames], transforms: list[Transform], engine: Engine) -> TimedImage[Frames]:
    grid, store = image.grid, engine.store(image.voxels.shape)
    tasks = [
        partial(resample_frame, image.voxels, frame, grid, grid, Warp.of(move), store, frame, spline=True, extend=True)
        for frame, move in enumerate(transforms)
    ]
    list(engine.map(tasks, "Realigning", task_bytes=150e6, here=True))
    return replace(image, voxels=store)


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
