"""Regions from RTSTRUCT and SEG, placed by their coordinates alone: references to slices may be stale or absent."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from tracermap.imaging.archive import list_files
from tracermap.imaging.dicom.attributes import (
    DamagedAttributeError,
    first_item,
    interpreting,
    items,
    number,
    numbers,
    text,
)
from tracermap.imaging.dicom.catalogue import catalogue
from tracermap.imaging.dicom.segmentation import read_segments
from tracermap.imaging.dicom.spacing import SAME_PLANE_MM, contour_reach, contour_spacing
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import LPS, Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.series import Patient

_KIND = "a structure set or segmentation"


def read_structures(path: Path, grid: Grid) -> tuple[list[Region], list[Path], str | None, Patient]:
    """The regions, the files read, and the frame of reference and patient that they were drawn in."""
    listing = list_files(path)
    entries = [entry for entry in catalogue(listing) if entry.modality in ("RTSTRUCT", "SEG")]
    headers = [header for entry in entries for header in entry.headers]
    if len(headers) != 1:
        cause = (
            f"it holds {len(headers)} RTSTRUCT or SEG files" if headers else "it is not a label map, RTSTRUCT or SEG"
        )
        raise InputError(path, f"{cause}. Name one mask file.")
    header, dataset = headers[0], headers[0].dataset()
    with interpreting(header.label, _KIND):
        is_segmentation = header.text("Modality") == "SEG"
        regions = read_segments(header, grid) if is_segmentation else _structures(dataset, grid, header.label)
        first = first_item(dataset, "StructureSetROISequence")
        frame = text(dataset, "FrameOfReferenceUID") or text(first, "ReferencedFrameOfReferenceUID")
    return regions, [path if listing.scratch else header.path], frame or None, entries[0].patient


def _structures(dataset: Dataset, grid: Grid, label: Path) -> list[Region]:
    listed, outlined = items(dataset, "StructureSetROISequence"), items(dataset, "ROIContourSequence")
    names = {int(number(roi, "ROINumber")): text(roi, "ROIName") or text(roi, "ROINumber") for roi in listed}
    if not listed or ("RTROIObservationsSequence" not in dataset and len(outlined) < len(names)):
        raise InputError(label, "it is cut off: some structures have no contours. Copy it again.")
    contours: dict[int, list[Array]] = {roi: [] for roi in names}
    for roi in outlined:
        closed = [
            each for each in items(roi, "ContourSequence") if text(each, "ContourGeometricType").startswith("CLOSED")
        ]
        if closed:
            contours.setdefault(int(number(roi, "ReferencedROINumber", -1)), []).extend(map(_points, closed))
    drawn = [points for each in contours.values() for points in each]
    if not drawn:
        return []
    canvas = _canvas(drawn, grid)
    layers = {roi: _Layers.of(each, canvas) for roi, each in contours.items() if each}
    own = {roi: contour_spacing(each.depths, each.bounds) for roi, each in layers.items()}
    # A region on a single plane is as thick as the others' slices or, without any, as the image's.
    usual = float(np.median([spacing for spacing in own.values() if spacing] or [canvas.spacing[0]]))
    return [
        _filled(names.get(roi, str(roi)), roi, layers[roi], own[roi] or usual, canvas, grid)
        if each
        else Region.of(names.get(roi, str(roi)), roi, np.zeros((1, 1, 1), bool))
        for roi, each in contours.items()
    ]


@dataclass(frozen=True)
class _Layers:
    """A region's contours by their planes, in mm along the canvas's axes."""

    contours: list[list[Array]]
    depths: Array
    bounds: Array

    @classmethod
    def of(cls, contours: list[Array], canvas: Grid) -> "_Layers":
        places = [canvas.to_index(points) * canvas.spacing for points in contours]
        depths = np.array([place[:, 0].mean() for place in places])
        order = np.argsort(depths)
        planes = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_PLANE_MM) + 1)
        points = [np.concatenate([places[index][:, 1:] for index in plane]) for plane in planes]
        return cls(
            [[contours[index] for index in plane] for plane in planes],
            np.array([depths[plane].mean() for plane in planes]),
            np.array([[each.min(axis=0), each.max(axis=0)] for each in points]),
        )


def _points(contour: Dataset) -> Array:
    """Rows of RAS points."""
    values, count = np.array(numbers(contour, "ContourData")), number(contour, "NumberOfContourPoints")
    if not len(values) or len(values) % 3 or (count and len(values) != 3 * count):
        raise DamagedAttributeError
    return np.asarray(values.reshape(-1, 3) * np.diag(LPS)[:3])


def _canvas(contours: list[Array], grid: Grid) -> Grid:
    """A grid whose slices are parallel to the contours. Unless those are oblique, its voxels are the image's own."""
    areas = [np.cross(points - points[0], np.roll(points, 1, axis=0) - points[0]).sum(axis=0) for points in contours]
    normal = max(areas, key=np.linalg.norm)
    normal = normal / np.linalg.norm(normal) if normal.any() else grid.direction[:, 2]
    order = np.argsort(np.abs(normal @ grid.direction))
    if abs(normal @ grid.direction[:, order[2]]) > 0.99999:
        return Grid(tuple(np.array(grid.shape[::-1])[order][::-1].tolist()), grid.affine[:, [*order, 3]])
    across = np.cross(normal, grid.direction[:, order[0]])
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, np.cross(normal, across), normal]) * min(grid.spacing) / 2
    corners = grid.corners @ np.linalg.inv(axes).T
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, axes @ (corners.min(axis=0) - 2)])
    return Grid(tuple((np.ptp(corners, axis=0)[::-1] + 5).astype(int).tolist()), affine)


def _filled(name: str, label: int, layers: _Layers, spacing: float, canvas: Grid, grid: Grid) -> Region:
    """Each slice takes the nearest plane of contours. The even-odd rule makes holes of both nested and keyhole ones."""
    below, above = contour_reach(layers.depths, layers.bounds, spacing)
    points, step = np.concatenate([each for plane in layers.contours for each in plane]), canvas.spacing[0]
    box = canvas.box_around(points, int(max(below.max(), above.max()) / step) + 1)
    part = canvas.crop(box)
    mask = np.zeros(part.shape, bool)
    for z in range(len(mask) if part.size else 0):
        offsets = (box[0].start + z + 1e-4) * step - layers.depths
        nearest = int(np.argmin(np.abs(offsets)))
        if -below[nearest] <= offsets[nearest] <= above[nearest]:
            for contour in layers.contours[nearest]:
                mask[z] ^= _inside(part.to_index(contour)[:, 1:], mask.shape[1:])
    return Region.resampled(name, label, mask, part, grid)


def _inside(polygon: Array, shape: tuple[int, ...]) -> Array:
    """Voxel centres with an odd number of the polygon's edges to their left."""
    (y0, x0), (y1, x1) = polygon.T, np.roll(polygon, 1, axis=0).T
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((y0 <= rows) != (y1 <= rows))
    x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(crossings, (row, np.clip(np.ceil(x), 0, shape[1]).astype(int)), 1)
    return np.asarray(np.cumsum(crossings, axis=1)[:, :-1] % 2 == 1)
