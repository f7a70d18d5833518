"""Moving values between grids, with SimpleITK."""

from typing import Any

import numpy as np

from tracermap.imaging.grid import LPS, Array, Grid, bin_volume
from tracermap.imaging.voxels import Store, Voxels

Transform = Any
"""A SimpleITK transform from points of the target grid to points of the source, or None for none."""

_SPLINE_MARGIN = 6
_COARSE_MM = 2.2
"""Voxels larger than this under-sample the image, so that linear interpolation would blur small lesions."""


def to_itk(array: Array, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(array)
    origin, spacing, direction = _itk_geometry(grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def grid_of(image: Any, source: object) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return Grid.checked(source, image.GetSize()[::-1], LPS @ affine)


def _itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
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
    """Order 0 is nearest neighbour, 1 linear and 3 a cubic spline."""
    import SimpleITK as sitk

    if transform is None and source.matches(target):
        return array
    origin, spacing, direction = _itk_geometry(target)
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfWorkUnits(1)  # the engine's workers are the only threads that should compute
    resampler.SetInterpolator({0: sitk.sitkNearestNeighbor, 1: sitk.sitkLinear, 3: sitk.sitkBSpline}[order])
    resampler.SetTransform(transform or sitk.Transform())
    resampler.SetDefaultPixelValue(outside)
    resampler.SetSize(target.shape[::-1])
    resampler.SetOutputOrigin(origin)
    resampler.SetOutputSpacing(spacing)
    resampler.SetOutputDirection(direction)
    return np.asarray(sitk.GetArrayFromImage(resampler.Execute(to_itk(array, source))))


def resample_frame(
    voxels: Voxels, frame: int, source: Grid, target: Grid, transform: Transform, out: Store, out_frame: int, *,
    spline: bool | None = None, extend: bool = False,
) -> None:  # fmt: skip
    """Resample a concentration slab by slab, conserving its total. Where the source has no voxels the result is NaN.

    With `extend`, the source's edge values carry on outside it instead.
    """
    # Much finer voxels are averaged first, since sampling would miss most of them.
    along = np.abs(source.direction.T @ target.direction).argmax(axis=1)[::-1]
    ratio = np.array(target.spacing)[2 - along] / source.spacing
    factors = tuple(int(n) for n in np.minimum(np.maximum(ratio + 0.35, 1), source.shape))
    order = 3 if (min(source.binned(factors).spacing) > _COARSE_MM if spline is None else spline) else 1
    for slices in out.piece_slices():
        part = target.crop((slices,))
        if transform is None and source.matches(target):
            out.write(out_frame, slices.start, voxels.read_frame(frame, slices))
            continue
        lattice = np.array(list(np.ndindex(3, 5, 5))) / [2, 4, 4] * (np.array(part.shape) - 1)
        needed = source.box_around(moved(part.to_world(lattice), transform), _SPLINE_MARGIN * max(factors))[0]
        needed = slice(needed.start // factors[0] * factors[0], needed.stop)
        values = np.full(part.shape, np.nan, np.float32)
        if needed.stop - needed.start >= factors[0]:
            slab, grid = bin_volume(voxels.read_frame(frame, needed), factors), source.crop((needed,)).binned(factors)
            if extend:
                slab, grid = np.pad(slab, _SPLINE_MARGIN, "edge"), _padded(grid)
            values = _interpolated(slab, grid, part, order, transform)
        out.write(out_frame, slices.start, values)


def _padded(grid: Grid) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world(np.full(3, -_SPLINE_MARGIN))
    return Grid(tuple(n + 2 * _SPLINE_MARGIN for n in grid.shape), affine)


def _interpolated(slab: Array, grid: Grid, target: Grid, order: int, transform: Transform) -> Array:
    import SimpleITK as sitk

    holes = ~np.isfinite(slab)
    values = resample(np.where(holes, 0, slab), grid, target, order, np.nan, transform)
    if holes.any():
        values[resample(holes.astype(np.float32), grid, target, 1, 0, transform) > 0.01] = np.nan
    if transform is not None and not transform.IsLinear():
        # Tissue that the deformation stretches holds the same activity in more voxels.
        field = sitk.TransformToDisplacementField(
            transform, sitk.sitkVectorFloat32, target.shape[::-1], *_itk_geometry(target)
        )
        steps = sitk.GetArrayViewFromImage(field) @ np.linalg.inv((LPS @ target.affine)[:3, :3]).T.astype(np.float32)
        slopes = [np.gradient(steps, axis=a) if target.shape[a] > 1 else 0 * steps for a in (2, 1, 0)]
        values *= np.linalg.det(np.stack(slopes, axis=-1) + np.eye(3, dtype=np.float32))
    return values
