"""Rigid and deformable registration of coarse copies of two images, with SimpleITK."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tracermap.imaging.grid import LPS, Array, Grid, bin_volume
from tracermap.imaging.resample import Transform, moved, resample, to_itk
from tracermap.imaging.voxels import Voxels

SIMPLEITK = "Lowekamp BC, Chen DT, Ibáñez L, Blezek D. The design of SimpleITK. Front Neuroinform 2013;7:45."
_SAMPLES = 25_000


@dataclass(frozen=True)
class Picture:
    """A copy of an image that is small enough to register quickly."""

    values: Array
    grid: Grid

    @classmethod
    def of(cls, voxels: Voxels, frame: int, grid: Grid, most_voxels: int = 300_000) -> "Picture":
        factors = binning(grid, most_voxels)
        pieces = [bin_volume(voxels.read_frame(frame, s), factors) for s in voxels.piece_slices(factors[0])]
        return cls(np.nan_to_num(np.concatenate(pieces), copy=False, posinf=0, neginf=0), grid.binned(factors))

    def smoothed(self) -> "Picture":
        from scipy.ndimage import gaussian_filter

        return Picture(gaussian_filter(self.values, 0.8, mode="nearest"), self.grid)

    @property
    def body(self) -> Array:
        """Rows of RAS points, spread over where the signal is."""
        weight = np.cumsum((self.values - self.values.min()).ravel().astype(float) ** 2)
        chosen = np.searchsorted(weight, (np.arange(64) + 0.5) / 64 * weight[-1]).clip(0, self.values.size - 1)
        return self.grid.to_world(np.column_stack(np.unravel_index(chosen, self.grid.shape)))

    @property
    def centre(self) -> Array:
        weight = (self.values - self.values.min()).astype(float) ** 2 + 1e-30
        means = [
            np.average(np.arange(n), weights=weight.sum(axis=tuple({0, 1, 2} - {a})))
            for a, n in enumerate(weight.shape)
        ]
        return self.grid.to_world(np.array(means))


def binning(grid: Grid, most_voxels: int) -> tuple[int, ...]:
    """The least binning, as even in millimetres as it can be, that leaves at most so many voxels."""
    factors = np.ones(3, int)
    while grid.size / factors.prod() > most_voxels:
        sizes = np.where(np.array(grid.shape) // (factors + 1) >= 8, factors * grid.spacing, np.inf)
        if np.isinf(sizes.min()):
            break
        factors[np.argmin(sizes)] += 1
    return tuple(factors.tolist())


def displacement(transform: Transform, points: Array) -> float:
    """The mean distance that the points move, in mm."""
    return float(np.linalg.norm(moved(points, transform) - points, axis=1).mean())


def similarity(fixed: Picture, moving: Picture, transform: Transform) -> tuple[float, float]:
    """The correlation where the two overlap, and the share of the fixed image's signal that lies there."""
    values = resample(moving.values, moving.grid, fixed.grid, 1, np.nan, transform)
    both = np.isfinite(values)
    if both.sum() < 30 or not np.ptp(values[both]) or not np.ptp(fixed.values[both]):
        return 0.0, 0.0
    signal = fixed.values - fixed.values.min()
    return float(np.corrcoef(fixed.values[both], values[both])[0, 1]), float(signal[both].sum() / signal.sum())


def rigid(fixed: Picture, moving: Picture) -> Transform:
    """From the better of two starts: as the headers place the images, and centre on centre."""
    import SimpleITK as sitk

    def shifted(offset: Array) -> Any:
        return sitk.Euler3DTransform((LPS[:3, :3] @ fixed.centre).tolist(), 0, 0, 0, (LPS[:3, :3] @ offset).tolist())

    def agreement(transform: Transform) -> float:
        return float(np.prod(similarity(fixed, moving, transform)))

    starts = [shifted(np.zeros(3)), shifted(moving.centre - fixed.centre)]
    start = max(starts, key=agreement)
    transform = sitk.Euler3DTransform(start)
    method = _method(fixed, [2, 1])
    step = min(fixed.grid.spacing)
    method.SetOptimizerAsRegularStepGradientDescent(step, step / 150, 80, 0.6, 1e-9)
    radius = max(float(np.linalg.norm(fixed.body - fixed.centre, axis=1).mean()), step)
    method.SetOptimizerScales([radius**2] * 3 + [1] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    return transform if _run(method, fixed, moving) and agreement(transform) > 0.7 * agreement(start) else start


def deformable(fixed: Picture, moving: Picture, start: Transform) -> Transform:
    """A B-spline with knots about 60 mm apart, on top of a rigid transform. It is stiff, as emission images need.

    Give it pictures of edges. On the activity itself it would warp organs to explain their change of contrast.
    """
    import SimpleITK as sitk

    mesh = np.clip(np.round(np.array(fixed.grid.shape) * fixed.grid.spacing / 60), 2, 8).astype(int)
    spline = sitk.BSplineTransformInitializer(to_itk(fixed.values, fixed.grid), mesh[::-1].tolist())
    method = _method(Picture(np.abs(fixed.values), fixed.grid), [1])
    method.SetMetricAsCorrelation()
    method.SetOptimizerAsLBFGSB(
        numberOfIterations=8, maximumNumberOfFunctionEvaluations=20, lowerBound=-20, upperBound=20
    )
    method.SetMovingInitialTransform(start)
    method.SetInitialTransform(spline, inPlace=True)
    return sitk.CompositeTransform([start, spline]) if _run(method, fixed, moving) else start


def describe_transform(transform: Transform) -> list[list[list[float]]]:
    """As plain numbers: the fixed and free parameters of the rigid part, and then of any B-spline."""
    if transform is None:
        return []
    parts = [transform] if transform.IsLinear() else [transform.GetNthTransform(n) for n in range(2)]
    return [[list(part.GetFixedParameters()), list(part.GetParameters())] for part in parts]


def rebuild_transform(description: list[list[list[float]]]) -> Transform:
    if not description:
        return None
    import SimpleITK as sitk

    parts = [sitk.Euler3DTransform(), sitk.BSplineTransform(3)][: len(description)]
    for part, (fixed, free) in zip(parts, description, strict=True):
        part.SetFixedParameters(fixed)
        part.SetParameters(free)
    return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts)


def _method(fixed: Picture, levels: list[int]) -> Any:
    """Mutual information, since contrast changes between scans, sampled where the fixed image has structure."""
    import SimpleITK as sitk
    from scipy.ndimage import binary_dilation

    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    low, high = np.percentile(fixed.values, [1, 99.5])
    near = binary_dilation(fixed.values > low + 0.15 * (high - low), iterations=3)
    method.SetMetricFixedMask(to_itk(near.astype(np.uint8), fixed.grid))
    # Random samples fall between voxels, which keeps interpolation from favouring whole-voxel shifts.
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel(
        [min(_SAMPLES * level**2 / max(near.sum(), 1), 1) for level in levels], 1
    )
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel(levels)
    method.SetSmoothingSigmasPerLevel([level - 1 for level in levels])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOff()
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetNumberOfWorkUnits(1)  # so that the result is the same on every machine
    return method


def _run(method: Any, fixed: Picture, moving: Picture) -> bool:
    try:
        method.Execute(to_itk(fixed.values, fixed.grid), to_itk(moving.values, moving.grid))
    except RuntimeError:  # no overlap, or a blank image: the caller's check of the similarity reports it
        return False
    return True
