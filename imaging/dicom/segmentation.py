"""Regions from a DICOM SEG: binary, fractional or a label map. Each frame is placed by its own coordinates."""

from collections import defaultdict

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array  # type: ignore[attr-defined]  # documented, but not in __all__

from tracermap.imaging.dicom.attributes import (
    PYDICOM_FAULTS,
    DamagedAttributeError,
    first_item,
    items,
    number,
    numbers,
    raw,
    text,
)
from tracermap.imaging.dicom.header import Header
from tracermap.imaging.dicom.spacing import segment_spacing
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import LPS, Array, Grid
from tracermap.imaging.regions import Region

_KIND = "a segmentation"
_OFF_GRID = 0.1
"""Of a voxel. Writers round their positions, which moves a frame by far less."""


def read_segments(header: Header, grid: Grid) -> list[Region]:
    with reading(header.label, _KIND, *PYDICOM_FAULTS):
        dataset = dcmread(header.path)
    names = {int(number(s, "SegmentNumber")): text(s, "SegmentLabel") for s in items(dataset, "SegmentSequence")}
    own, slices = _placed(dataset, grid, header.label)
    is_label_map = text(dataset, "SegmentationType") == "LABELMAP"
    frames_of = defaultdict(list)
    if is_label_map:
        names.pop(int(number(dataset, "PixelPaddingValue")), None)  # the background
        frames = [_frame(dataset, index, header.label) for index in range(len(slices))]
    else:
        for index, segment in enumerate(_of_each_frame(dataset, "SegmentIdentificationSequence")):
            frames_of[int(number(segment, "ReferencedSegmentNumber"))].append(index)
    if not names or frames_of.keys() - names.keys():
        raise DamagedAttributeError
    half = (
        number(dataset, "MaximumFractionalValue", 255) / 2 if text(dataset, "SegmentationType") == "FRACTIONAL" else 1
    )
    regions = []
    for label, name in names.items():
        inside = np.zeros(own.shape, bool)
        for index in range(len(slices)) if is_label_map else frames_of[label]:
            drawn = frames[index] == label if is_label_map else _frame(dataset, index, header.label) >= half
            inside[slices[index]] |= drawn
        regions.append(Region.resampled(name or str(label), label, inside, own, grid))
    return regions


def _of_each_frame(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A functional group's item, be it the frame's own or shared."""
    shared = first_item(first_item(dataset, "SharedFunctionalGroupsSequence"), keyword)
    return [first_item(groups, keyword) or shared for groups in items(dataset, "PerFrameFunctionalGroupsSequence")]


def _placed(dataset: Dataset, image: Grid, source: object) -> tuple[Grid, Array]:
    """The grid that the frames lie on, and each one's slice. Empty slices are usually left out."""
    measures = _of_each_frame(dataset, "PixelMeasuresSequence")
    planes, places = (_of_each_frame(dataset, f"Plane{what}Sequence") for what in ("Orientation", "Position"))
    rows = [
        (
            *numbers(place, "ImagePositionPatient"),
            *numbers(plane, "ImageOrientationPatient"),
            *numbers(size, "PixelSpacing"),
        )
        for place, plane, size in zip(places, planes, measures, strict=True)
    ]
    if {len(row) for row in rows} != {11} or len(rows) != number(dataset, "NumberOfFrames", 1):
        raise InputError(source, "it does not say where each of its frames lies in the patient. Export it again.")
    positions, in_plane = np.split(np.array(rows), [3], axis=1)
    across, down, (height, width) = np.split(in_plane[0], [3, 6])
    normal = np.cross(across, down)
    depths = positions @ normal
    spacing = abs(number(measures[0], "SpacingBetweenSlices")) or segment_spacing(
        depths, number(measures[0], "SliceThickness"), _spacing_if_on(image, positions, normal)
    )
    if not spacing:
        raise InputError(source, "it does not show how far apart its slices are. Export it as NIfTI or RTSTRUCT.")
    first, slices = positions[depths.argmin()], np.rint((depths - depths.min()) / spacing).astype(int)
    if slices.max() and abs(np.ptp(depths) / spacing - slices.max()) < _OFF_GRID:
        spacing = np.ptp(depths) / slices.max()  # more exact than the stated one
    affine = np.vstack([np.column_stack([across * width, down * height, normal * spacing, first]), [0, 0, 0, 1]])
    shape = (slices.max() + 1, int(number(dataset, "Rows")), int(number(dataset, "Columns")))
    own = Grid.checked(source, shape, LPS @ affine)
    offsets = own.to_index(positions @ LPS[:3, :3]) - np.outer(slices, [1, 0, 0])
    if np.abs(offsets).max() > _OFF_GRID or not np.allclose(in_plane, in_plane[0], atol=1e-3):
        raise InputError(source, "its frames do not lie on one regular grid. Export it as NIfTI or RTSTRUCT.")
    return own, slices


def _spacing_if_on(image: Grid, positions: Array, normal: Array) -> float | None:
    """The image's slice spacing, if the frames lie on its slices."""
    indices = image.to_index(positions @ LPS[:3, :3])[:, 0]
    is_parallel = abs(normal @ LPS[:3, :3] @ image.direction[:, 2]) > 0.9999
    return image.spacing[0] if is_parallel and np.abs(indices - np.rint(indices)).max() < 0.05 else None


def _frame(dataset: Dataset, index: int, source: object) -> Array:
    """One at a time, since a whole body's segments take gigabytes once they are unpacked."""
    shape, data = (int(number(dataset, "Rows")), int(number(dataset, "Columns"))), raw(dataset, "PixelData")
    with reading(source, _KIND, RuntimeError, *PYDICOM_FAULTS):
        if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_encapsulated:
            return np.asarray(pixel_array(dataset, index=index, raw=True)).reshape(shape)
    # Frames of single bits follow each other without padding, so one may begin within a byte.
    size = shape[0] * shape[1]
    first, skipped = divmod(index * size, 8)
    if 8 * len(data or b"") < (index + 1) * size:
        raise InputError(source, "it is cut off. Copy it again.")
    packed = np.frombuffer(data, np.uint8, -(-(skipped + size) // 8), first)
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + size].reshape(shape)
