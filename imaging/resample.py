"""Moving values between grids, with SimpleITK."""

from typing import Any

import numpy as np

from tracermap.imaging.grid import LPS, Array, Grid

Transform = Any
"""A SimpleITK transform from points of the target grid to points of the source, or None for none."""


def to_itk(array: Array, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(array)
    origin, spacing, direction = itk_geometry(grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def grid_of(image: Any, source: object) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return Grid.checked(source, image.GetSize()[::-1], LPS @ affine)


def itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    direction = LPS[:3, :3] @ grid.direction
    return (LPS @ grid.affine)[:3, 3].tolist(), list(grid.spacing[::-1]), direction.ravel().tolist()


def moved(points: Array, transform: Transform) -> Array:
    """Rows of RAS points, through the transform."""
    if transform is None:
        return points
    flip = np.diag(LPS)[:3]
    return np.asarray(np.array([transform.TransformPoint(point.tolist()) for point in points * flip]) * flip)


def resample(
    array: Array, source: Grid, target: Grid, order: int, outside: float, transform: Transform = None
) -> Array:
    """Order 0 is nearest neighbour, and 1 linear."""
    import SimpleITK as sitk

    if transform is None and source.matches(target):
        return array
    origin, spacing, direction = itk_geometry(target)
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfWorkUnits(1)  # the engine's workers are the only threads that should compute
    resampler.SetInterpolator({0: sitk.sitkNearestNeighbor, 1: sitk.sitkLinear}[order])
    resampler.SetTransform(transform or sitk.Transform())
    resampler.SetDefaultPixelValue(outside)
    resampler.SetSize(target.shape[::-1])
    resampler.SetOutputOrigin(origin)
    resampler.SetOutputSpacing(spacing)
    resampler.SetOutputDirection(direction)
    return np.asarray(sitk.GetArrayFromImage(resampler.Execute(to_itk(array, source))))
