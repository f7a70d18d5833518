"""Rigid registration of coarse copies of two images, with SimpleITK."""

from typing import Any

import numpy as np

from tracermap.imaging.grid import LPS, Array
from tracermap.imaging.registration.pictures import Picture, similarity
from tracermap.imaging.resample import Transform, to_itk

SIMPLEITK = "Lowekamp BC, Chen DT, Ibáñez L, Blezek D. The design of SimpleITK. Front Neuroinform 2013;7:45."
_SAMPLES = 25_000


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
