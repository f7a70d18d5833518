"""The aorta, found from the first pass of the bolus."""

import numpy as np

from tracermap.imaging.grid import Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.pictures import Picture
from tracermap.imaging.tubes import Tube, find_tubes
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.bolus import FIRST_PASS_MIN, Passage, artery_among, has_bolus
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.pet.image import mean_curve

_CELL_MM = 3.5
_SHORTEST_PERIOD_MIN = 9 / 60


def find_aorta(image: TimedImage[Frames]) -> Region | None:
    """The long, round vessel that the bolus reaches first once it has passed the heart."""
    vessels, passages = [], []
    for tube in find_tubes(picture) if (picture := _first_pass(image)) else []:
        curve = mean_curve(image, _voxels(tube, image.grid, 0.6))
        if has_bolus(curve.timing, curve.values[:, 0]):
            vessels.append(tube)
            passages.append(Passage.of(curve.timing, curve.values[:, 0], tube.length_mm, tube.axis[:, 0].mean()))
    return _voxels(vessels[artery_among(passages)], image.grid, 1.0) if vessels else None


def _first_pass(image: TimedImage[Frames]) -> Picture | None:
    """How far each voxel's peak lies above what is left a few minutes later."""
    frames = min((segment.timing for segment in image.segments), key=lambda frames: frames.start[0])
    factors = tuple(max(round(_CELL_MM / size), 1) for size in image.grid.spacing)
    grid, periods = image.grid.binned(factors), list[list[int]]()
    for frame in np.flatnonzero(frames.start < FIRST_PASS_MIN).tolist():
        # The later periods are longer, so that their noise makes no peak.
        if not periods or frames.duration[periods[-1]].sum() >= max(_SHORTEST_PERIOD_MIN, 0.2 * frames.start[frame]):
            periods.append([])
        periods[-1].append(frame)
    if len(periods) < 2:
        return None
    peak = level = np.zeros(grid.shape, np.float32)
    for period in periods:
        level = np.zeros(grid.shape, np.float32)
        for frame, share in zip(period, frames.duration[period] / frames.duration[period].sum(), strict=True):
            level += float(share) * Picture.binned(image.voxels, frame, image.grid, factors).values
        peak = np.maximum(peak, level)
    return Picture(peak - level, grid)


def _voxels(tube: Tube, grid: Grid, share: float) -> Region:
    """Those within a share of its radius from its axis."""
    from scipy.spatial import KDTree

    radius = max(share * tube.radius_mm, 0.8 * max(grid.spacing))
    box = grid.box_around(tube.axis, int(radius / min(grid.spacing)) + 1)
    part = grid.crop(box)
    points = part.to_world(np.indices(part.shape).reshape(3, -1).T)
    inside = KDTree(tube.axis).query(points, distance_upper_bound=radius)[0] <= radius
    return Region.of("blood", 0, inside.reshape(part.shape), [span.start for span in box])
