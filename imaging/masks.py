"""Masks and label maps in any format and on any grid, as regions on an image's grid."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nrrd
from tracermap.imaging.formats.volumes import in_memory, open_volume
from tracermap.imaging.grid import NO_SPACE, Grid
from tracermap.imaging.label_maps import LabelMap
from tracermap.imaging.label_names import label_names
from tracermap.imaging.regions import MOST_REGIONS, Region, choose, compose
from tracermap.imaging.series import Patient
from tracermap.imaging.sidecar import stem
from tracermap.imaging.sniff import VOLUMES, Kind, kind_of
from tracermap.imaging.voxels import staged

_LARGEST_BYTES = 2**31

_Layer = tuple[LabelMap, dict[int, str]]
"""Labels that do not overlap, and their names."""


@dataclass(frozen=True)
class Mask:
    source: str
    draw: Callable[[Grid], list[Region]]
    """Each of the file's labels or structures, on any grid."""
    parts: list[Region]
    """The same on the image's grid."""
    files: list[Path] = field(default_factory=list)
    grid: Grid | None = None
    """The grid that it was drawn on, if it has one."""
    frame_of_reference: str | None = None
    patient: Patient = field(default_factory=Patient)
    wanted: str | None = None
    """The user's choice among its parts."""
    regions: list[Region] = field(default_factory=list)
    """What was chosen, with composites joined, and labels that share a name too."""

    @property
    def warnings(self) -> list[str]:
        empty = [region.name for region in self.regions if not region.size]
        return [f"These regions are empty or outside the image: {', '.join(empty[:20])}."] if empty else []

    def on(self, grid: Grid) -> Self:
        """The same choice of regions on another grid, drawn from the file's own resolution."""
        parts = self.draw(grid)
        return replace(self, parts=parts, regions=compose(parts, self.wanted, self.source))

    def find(self, wanted: str, source: object) -> list[Region]:
        """A composite by its name, or any of the file's parts, chosen or not."""
        names = {region.name for region in self.regions}
        by_name = [replace(region, label=-1) for region in self.regions]
        by_label = [replace(part, name=str(part.label)) if part.name in names else part for part in self.parts]
        return choose([*by_name, *by_label], wanted, source, listed=[region.name for region in self.regions])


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
    is_file = isinstance(source, str | os.PathLike)
    mask = _from_file(Path(source), grid, wanted) if is_file else _from_memory(source, grid)
    mask = replace(mask, wanted=wanted, regions=compose(mask.parts, wanted, mask.source))
    return mask if allow_empty else require_filled(mask)


def require_filled(mask: Mask) -> Mask:
    if not any(region.size for region in mask.regions):
        raise InputError(
            mask.source, "it is empty, or lies outside the image. Give a mask drawn on this scan, or register it first."
        )
    return mask


def _from_memory(source: Any, grid: Grid) -> Mask:
    name = "the mask in memory"
    if not isinstance(source, np.ndarray):
        own, voxels = in_memory(source, name)
        own, volumes = _placed(own, grid, name), voxels.read()
    elif source.shape == grid.shape[::-1]:
        own, volumes = grid, source.T[None]
    else:
        raise InputError(
            name,
            f"its shape {source.shape} is not the image's {grid.shape[::-1]}. Give it an affine, as a nibabel image.",
        )
    return _of_layers(name, [(LabelMap.of(values, own, name), {}) for values in volumes], [], own, grid)


def _from_file(path: Path, grid: Grid, wanted: str | None) -> Mask:
    kind = kind_of(path)
    if kind in VOLUMES:
        maps, own, files = _read_volume(path, grid)
        names, tables = label_names(path, kind, maps[0].labels)
        layers = [(each, {} if layer else names) for layer, each in enumerate(maps)]
        return _of_layers(str(path), layers, [*files, *tables], own, grid)
    if kind is Kind.NRRD:
        file = nrrd.Nrrd(path)
        _check_size(path, file.nbytes)
        own, named = _placed(file.grid, grid, path), file.names()
        layers = [
            (LabelMap.of(values, own, path), {label: name for (at, label), name in named.items() if at == layer})
            for layer, values in enumerate(file.layers())
        ]
        return _of_layers(str(path), layers, [path], own, grid)
    if kind is Kind.FOLDER and (files := sorted([*path.glob("[!.]*.nii"), *path.glob("[!.]*.nii.gz")])):
        return _from_folder(path, files, grid, wanted)
    if grid.space == NO_SPACE:
        raise InputError(
            path, "its coordinates cannot be placed on an Analyze image, which has none. Give a label map."
        )
    from tracermap.imaging.dicom.structures import read_structures

    regions, files, frame_of_reference, patient = read_structures(path, grid)

    def draw(other: Grid) -> list[Region]:
        return _told_apart(read_structures(path, other)[0])

    return Mask(str(path), draw, _told_apart(regions), files, None, frame_of_reference, patient)


def _read_volume(path: Path, grid: Grid) -> tuple[list[LabelMap], Grid, list[Path]]:
    own, voxels, files, _ = open_volume(path)
    own = _placed(own, grid, path)
    _check_size(path, voxels.nbytes)
    return [LabelMap.of(values, own, path) for values in staged(voxels, in_memory=True).read()], own, files


def _from_folder(folder: Path, files: list[Path], grid: Grid, wanted: str | None) -> Mask:
    """A file for each region, as TotalSegmentator writes them. It leaves empty ones for what is not in view."""
    if len(files) > MOST_REGIONS:
        raise InputError(folder, f"it holds more than the limit of {MOST_REGIONS} masks. Name a folder with fewer.")
    # Each file is as large as the CT, so only the chosen ones are read.
    listed = [Region(stem(file), label, (), np.empty(0)) for label, file in enumerate(files, start=1)]
    chosen = {region.label for region in (choose(listed, wanted, folder) if wanted else listed)}
    layers, own = list[_Layer](), grid
    for label in sorted(chosen):
        maps, own, _ = _read_volume(file := files[label - 1], grid)
        if len(maps) > 1 or len(maps[0].labels) > 1:
            raise InputError(
                file, "it is not the mask of one region. Move it away, or name one file and not its folder."
            )
        if maps[0].labels or wanted:
            layers.append((replace(maps[0], labels=[label]), {label: stem(file)}))
    draw = partial(_drawn, layers, renumber=False)
    return Mask(str(folder), draw, draw(grid), [files[label - 1] for label in sorted(chosen)], own)


def _of_layers(source: str, layers: list[_Layer], files: list[Path], own: Grid, grid: Grid) -> Mask:
    draw = partial(_drawn, layers, renumber=len(layers) > 1)
    return Mask(source, draw, draw(grid), files, own)


def _drawn(layers: list[_Layer], grid: Grid, *, renumber: bool) -> list[Region]:
    regions: list[Region] = []
    for labels, names in layers:
        for region in labels.regions_on(grid):
            number = len(regions) + 1 if renumber else region.label
            regions.append(replace(region, name=names.get(region.label, str(number)), label=number))
    return regions


def _told_apart(structures: list[Region]) -> list[Region]:
    """Contouring programs give new structures one default name, so those that share a name stay apart."""
    repeated = Counter(region.name for region in structures)
    return [replace(r, name=f"{r.name} ({r.label})") if repeated[r.name] > 1 else r for r in structures]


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
