"""Transforms as plain numbers, for storing."""

from dataclasses import dataclass

import numpy as np

from tracermap.imaging.grid import LPS, Array, Grid
from tracermap.imaging.registration.pictures import binning
from tracermap.imaging.resample import Transform, itk_geometry

StoredTransform = list[list[list[float]]]

_SPLINE_NODES = 100_000


@dataclass(frozen=True, eq=False)
class Deformation:
    """How tissue has moved beyond the patient's rigid pose. Outside the grid its edge's shifts carry on."""

    grid: Grid
    shifts: Array
    """(z, y, x, 3), in RAS millimetres."""
    background: float = 0.0
    """The source's background concentration. Tissue does not compress, so only activity above it is ever stretched."""


def describe_transform(rigid: Transform) -> StoredTransform:
    """Its fixed and its free parameters."""
    return [] if rigid is None else [[list(rigid.GetFixedParameters()), list(rigid.GetParameters())]]


def rebuild_transform(description: StoredTransform, grid: Grid) -> tuple[Transform, Deformation | None]:
    """The rigid part, and the B-spline that a folder from release 0.1.0 may have beside it, sampled over the grid."""
    if not description:
        return None, None
    import SimpleITK as sitk

    parts = [sitk.Euler3DTransform(), sitk.BSplineTransform(3)][: len(description)]
    for part, (fixed, free) in zip(parts, description, strict=True):
        part.SetFixedParameters(fixed)
        part.SetParameters(free)
    if len(parts) == 1:
        return parts[0], None
    nodes = grid.binned(binning(grid, _SPLINE_NODES))
    shifts = sitk.TransformToDisplacementField(
        parts[1], sitk.sitkVectorFloat32, nodes.shape[::-1], *itk_geometry(nodes)
    )
    return parts[0], Deformation(nodes, np.asarray(sitk.GetArrayFromImage(shifts) * np.diag(LPS)[:3]))
