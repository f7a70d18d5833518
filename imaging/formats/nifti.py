"""NIfTI images, read lazily with their sidecars and written a slab at a time."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.series import MOST_FRAMES, SUV, Patient, Series
from tracermap.imaging.sidecar import (
    Sidecar,
    injected_activity,
    number,
    read_sidecars,
    read_timeline,
    stem,
    tracer_name,
)
from tracermap.imaging.tables.pet import read_frames
from tracermap.imaging.voxels import GzipFile, InMemory, RawFile, Voxels, scaled

ENDINGS = (".nii", ".nii.gz")
_BEST_GZIP_RATIO = 1100
_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""In a metre and in a micron, by their codes in the header."""


def nibabel_faults() -> tuple[type[Exception], ...]:
    """What nibabel raises for a damaged file. Catch these around its own calls only."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    own = (ImageFileError, HeaderDataError, WrapStructError)
    return (*own, EOFError, zlib.error, LookupError, OverflowError, TypeError, ValueError)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS)


def read_nifti(path: Path, sidecars: Sequence[Path] = ()) -> Series:
    grid, voxels = open_nifti(path)
    sidecar, files = read_sidecars(path, base=sidecars)
    series = _series(str(path), grid, voxels, sidecar, [path, *files])
    sif = path.with_name(f"{stem(path)}.sif")
    if series.timeline.start is not None or "FrameTimesStart" in sidecar or not sif.is_file():
        return series
    start, end = read_frames(sif)
    if len(start) != voxels.shape[0]:
        raise InputError(sif, f"it lists {len(start)} frames, and the image has {voxels.shape[0]}. Make them agree.")
    timeline = series.timeline.with_times(start, end - start, voxels.shape[:2], sif.name)
    return replace(series, timeline=timeline, files=[*series.files, sif])


def from_memory(image: Any, name: str) -> Series:
    """From a nibabel image. Its `extra` dictionary, or else the sidecar of its file, serves as the sidecar."""
    sidecar = image.extra or (read_sidecars(Path(image.get_filename()))[0] if image.get_filename() else {})
    return _series(name, *in_memory(image, name), sidecar, [])


def in_memory(image: Any, name: str) -> tuple[Grid, Voxels]:
    if getattr(image, "affine", None) is None:
        raise InputError(name, "it has no affine. Wrap the array, as in nibabel.Nifti1Image(array, affine).")
    shape = _shape(name, image.shape)
    with reading(name, "an image", *nibabel_faults()):
        array = np.asanyarray(image.dataobj)
    return Grid.checked(name, shape[1:], image.affine), InMemory(array.T.reshape(shape))


def open_nifti(path: Path) -> tuple[Grid, Voxels]:
    import nibabel

    with reading(path, "NIfTI", *nibabel_faults()):
        image, size = nibabel.load(path, mmap=False), path.stat().st_size
    header, proxy = image.header, image.dataobj
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(path, "it holds a surface or matrix, not a volume. Give a NIfTI image.")
    if not (header["sform_code"] or header["qform_code"]):
        raise InputError(path, "it has neither sform nor qform, so its orientation is unknown. Set one of them.")
    affine = image.affine.copy()
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    shape = _shape(path, image.shape)
    grid = Grid.checked(path, shape[1:], affine)
    if proxy.dtype.kind not in "iuf":
        raise InputError(path, f"its voxels are of type {proxy.dtype}, not plain numbers. Export it as floats.")
    raw, zipped = RawFile(path.absolute(), shape, proxy.dtype, int(proxy.offset)), path.suffix.lower() == ".gz"
    if raw.position(shape[0], 0) > size * (_BEST_GZIP_RATIO if zipped else 1):
        raise InputError(
            path, "it is cut off: it is too short for the dimensions in its header. Copy or export it again."
        )
    return grid, scaled(GzipFile(raw) if zipped else raw, float(proxy.slope), float(proxy.inter))


def _shape(source: object, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) < 3 or np.prod(shape[4:]) > 1 or not 0 < (*shape, 1)[3] <= MOST_FRAMES:
        raise InputError(
            source, f"its shape {shape} is not that of a volume with up to {MOST_FRAMES} frames. Check the file."
        )
    return tuple(int(n) for n in (*shape, 1)[3::-1])


def _series(source: str, grid: Grid, voxels: Voxels, sidecar: Sidecar, files: list[Path]) -> Series:
    units = str(sidecar.get("Units") or "") or None
    if units and units.lower() in ("g/ml", "gml", "suv", "suvbw") and sidecar.get("SUVType", "BW") == "BW":
        units = SUV
    weight = number(sidecar, "BodyWeight", source) or number(sidecar, "PatientWeight", source)
    activity, timeline = injected_activity(sidecar, source), read_timeline(sidecar, source, voxels.shape[:2])
    found = {"units": Fact(units, "Units"), "injected activity": Fact(activity, "InjectedRadioactivity")}
    facts = timeline.facts.noting({**found, "body weight": Fact(weight, "BodyWeight")})
    return Series(
        grid,
        voxels,
        replace(timeline, facts=facts),
        files,
        modality=str(sidecar.get("Modality", "")),
        units=units,
        activity=activity,
        weight=weight if weight and weight > 0 else None,
        patient=Patient(*(str(sidecar.get(f"Patient{key}", "")) for key in ("ID", "Name", "BirthDate"))),
        sidecar=sidecar,
        tracer=tracer_name(sidecar, source),
    )


def make_header(grid: Grid, frames: int, window: tuple[float, float]) -> Any:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape((*grid.shape[::-1], *([frames] if frames > 1 else [])))
    header.set_data_dtype(np.float32)
    # A quaternion cannot hold the slight skew of rounded direction cosines, so the sform is taken back from it.
    header.set_qform(grid.affine, 1)
    header.set_sform(header.get_qform(), 1)
    header.set_xyzt_units("mm", "sec")
    header["cal_min"], header["cal_max"] = window
    return header


def write_nifti(path: Path, grid: Grid, voxels: Voxels, window: tuple[float, float]) -> None:
    header = make_header(grid, voxels.shape[0], window)
    header.set_slope_inter(1, 0)
    with path.open("wb") as raw:
        file = igzip.IGzipFile("", "wb", 1, raw, mtime=0) if path.suffix == ".gz" else raw
        header.write_to(file)
        for _, _, values in voxels.pieces():
            file.write(np.ascontiguousarray(values, np.float32).data.cast("B"))
        file.close()


def display_window(values: Array) -> tuple[float, float]:
    """From zero to a level that a few outliers do not set."""
    finite = values[np.isfinite(values) & (values != 0)]
    low, high = np.percentile(finite, [5, 99.5]) if len(finite) else (0, 1)
    return float(min(low, 0) if low < -0.2 * abs(high) else 0), float(high if high > 0 else 1)
