"""Masks and label maps in any format and on any grid, as regions on an image's grid."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nrrd
from tracermap.imaging.formats.volumes import in_memory, open_volume
from tracermap.imaging.grid import NO_SPACE, Array, Grid
from tracermap.imaging.regions import MOST_REGIONS, Region, choose
from tracermap.imaging.resample import resample
from tracermap.imaging.series import Patient
from tracermap.imaging.sidecar import inherited, stem
from tracermap.imaging.sniff import VOLUMES, Kind, kind_of
from tracermap.imaging.tables.sheet import read_sheet
from tracermap.imaging.voxels import staged

_LARGEST_BYTES = 2**31


@dataclass(frozen=True)
class Mask:
    source: str
    regions: list[Region]
    files: list[Path] = field(default_factory=list)
    grid: Grid | None = None
    """The grid that it was drawn on, if it has one."""
    frame_of_reference: str | None = None
    patient: Patient = field(default_factory=Patient)

    @property
    def warnings(self) -> list[str]:
        empty = [region.name for region in self.regions if not region.size]
        return [f"These regions are empty or outside the image: {', '.join(empty[:20])}."] if empty else []


def split_choice(source: Any) -> tuple[Any, str | None]:
    """`labels.nii.gz:liver,spleen` chooses some of a file's regions."""
    if isinstance(source, str | os.PathLike) and not Path(source).exists():
        text = os.fspath(source)
        for colon in reversed([found.start() for found in re.finditer(":", text)]):
            if colon > 1 and Path(text[:colon]).exists():
                return Path(text[:colon]), text[colon + 1 :]
    return source, None


def read_mask(source: Any, grid: Grid, *, allow_empty: bool = False) -> Mask:
    source, wanted = split_choice(source)
    mask = _from_file(Path(source), grid) if isinstance(source, str | os.PathLike) else _from_memory(source, grid)
    repeated = Counter(region.name for region in mask.regions)
    regions = [replace(r, name=f"{r.name} ({r.label})") if repeated[r.name] > 1 else r for r in mask.regions]
    if wanted:
        regions = choose(regions, wanted, mask.source)
    if not allow_empty and not any(region.size for region in regions):
        raise InputError(
            mask.source, "it is empty, or lies outside the image. Give a mask drawn on this scan, or register it first."
        )
    return replace(mask, regions=regions)


def _from_memory(source: Any, grid: Grid) -> Mask:
    name = "the mask in memory"
    if not isinstance(source, np.ndarray):
        own, voxels = in_memory(source, name)
        own = _placed(own, grid, name)
        return Mask(name, _from_layers(voxels.read(), own, grid, {}, name), grid=own)
    if source.shape != grid.shape[::-1]:
        raise InputError(
            name,
            f"its shape {source.shape} is not the image's {grid.shape[::-1]}. Give it an affine, as a nibabel image.",
        )
    return Mask(name, _from_layers(source.T[None], grid, grid, {}, name), grid=grid)


def _from_file(path: Path, grid: Grid) -> Mask:
    kind = kind_of(path)
    if kind in VOLUMES:
        own, voxels, files, _ = open_volume(path)
        own = _placed(own, grid, path)
        _check_size(path, voxels.nbytes)
        tables = [*inherited(path, "dseg.tsv"), path.with_name(f"{stem(path)}.tsv")]
        tables = [table for table in tables if table.is_file()][-1:]
        names = _label_names(tables[0]) if tables else {}
        layers = staged(voxels, in_memory=True).read()
        return Mask(str(path), _from_layers(layers, own, grid, names, path), [*files, *tables], own)
    if kind is Kind.NRRD:
        file = nrrd.Nrrd(path)
        _check_size(path, file.nbytes)
        own = _placed(file.grid, grid, path)
        return Mask(str(path), _from_layers(file.layers(), own, grid, file.names(), path), [path], own)
    if grid.space == NO_SPACE:
        raise InputError(
            path, "its coordinates cannot be placed on an Analyze image, which has none. Give a label map."
        )
    from tracermap.imaging.dicom.structures import read_structures

    regions, files, frame_of_reference, patient = read_structures(path, grid)
    return Mask(str(path), regions, files, None, frame_of_reference, patient)


def _placed(own: Grid, image: Grid, source: object) -> Grid:
    """The mask's grid in the image's coordinates. Where either is Analyze and has none, only their voxels can match."""
    if NO_SPACE not in (own.space, image.space) or own.matches(image) or not (own.is_oriented or image.is_oriented):
        return own
    offset = image.corners.mean(axis=0) - own.corners.mean(axis=0)
    centred = replace(own, affine=own.affine + np.outer([*offset, 0], [0, 0, 0, 1]))
    is_alike = own.shape == image.shape and np.allclose(own.spacing, image.spacing, rtol=1e-3)
    if (
        is_alike
        and own.is_oriented
        and image.is_oriented
        and np.allclose(np.abs(own.direction), np.abs(image.direction))
    ):
        return centred
    # A program saves a mask in the voxel order of the image that it shows, and Analyze has two: LAS and SPM's RAS.
    # An image with other axes was reordered on the way. One that is the mask's mirror image fits either way round.
    axes = (own if own.is_oriented else image).axes
    is_mirrored = axes != "LAS" and np.abs(offset).max() < 0.1 * min(own.spacing)
    if is_alike and (own.space == image.space or (axes in ("LAS", "RAS") and not is_mirrored)):
        return image
    raise InputError(
        source,
        f"{'the image' if own.space else 'it'} is Analyze, which stores no orientation, and the two grids do not show "
        "how mask and image lie on each other. Save both as NIfTI, or both as Analyze.",
    )


def _check_size(path: Path, size: float) -> None:
    if size > _LARGEST_BYTES:
        raise InputError(path, "it is past the limit of 2 GiB for a mask in memory. Crop it, or merge its layers.")


def _label_names(path: Path) -> dict[tuple[int, int], str]:
    sheet = read_sheet(path, ("index", "label", "id").__contains__, "index and name")
    index, name = sheet.find("index", "id", "label"), sheet.find("name", "region", "label")
    if index is None or name is None or index is name:
        raise InputError(path, "it needs index and name columns to name the labels. Add them, or move the file away.")
    return {
        (0, int(label)): text
        for label, text in zip(sheet.numbers(index), name.cells, strict=True)
        if label > 0 and text
    }


def _from_layers(
    layers: Array, own: Grid, grid: Grid, names: dict[tuple[int, int], str], source: object
) -> list[Region]:
    regions: list[Region] = []
    for layer, values in enumerate(layers):
        for label, region in _labelled(values, own, grid, source):
            number = label if len(layers) == 1 else len(regions) + 1
            regions.append(replace(region, name=names.get((layer, label), str(number)), label=number))
    return regions


def _labelled(values: Array, own: Grid, grid: Grid, source: object) -> Iterator[tuple[int, Region]]:
    if values.dtype == bool:
        yield 1, Region.of("", 1, values) if own.matches(grid) else Region.resampled("", 1, values, own, grid)
        return
    from scipy.ndimage import find_objects

    drawn = values[values > 0]
    if np.any(np.abs(drawn - np.rint(drawn)) > 1e-3):
        if drawn.max() > 1.001:
            raise InputError(
                source, "its values are neither whole labels nor fractions, so it is an image. Give a label map."
            )
        values, drawn = values >= 0.5, np.ones(1)
    labels = np.unique(np.rint(drawn))
    if len(labels) > MOST_REGIONS:
        raise InputError(
            source, f"it has more than the limit of {MOST_REGIONS} labels, so it is an image. Give a label map."
        )
    ranks = np.zeros(values.shape, np.uint16)
    ranks[values > 0] = 1 + np.searchsorted(labels, np.rint(values[values > 0]))
    ranks = resample(ranks, own, grid, 0, 0)
    for rank, box in enumerate(find_objects(ranks, len(labels)) if len(labels) else [], start=1):
        box = box or (slice(0, 0),) * 3
        yield int(labels[rank - 1]), Region("", 0, box, ranks[box] == rank)
