"""NIfTI images, read lazily with their sidecars and written a slab at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact
from tracermap.imaging.formats.volumes import in_memory, open_volume
from tracermap.imaging.grid import ALIGNED_SPACE, Array, Grid
from tracermap.imaging.series import SUV, AssumedAxes, Patient, Series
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
from tracermap.imaging.voxels import Voxels

ENDINGS = (".nii", ".nii.gz")
_NO_ORIENTATION = "Analyze does not store an orientation, so the maps' left and right are nominal."


def read_nifti(path: Path, sidecars: Sequence[Path] = ()) -> Series:
    """Or Analyze, or MGH, which take the same sidecars."""
    grid, voxels, own, kind = open_volume(path)
    sidecar, files = read_sidecars(path, base=sidecars)
    series = replace(with_sidecar(str(path), grid, voxels, sidecar, [*own, *files]), kind=kind.value)
    sif = path.with_name(f"{stem(path)}.sif")
    if series.timeline.start is not None or "FrameTimesStart" in sidecar or not sif.is_file():
        return series
    start, end = read_frames(sif)
    if len(start) != voxels.shape[0]:
        raise InputError(sif, f"it lists {len(start)} frames, and the image has {voxels.shape[0]}. Make them agree.")
    timeline = series.timeline.with_times(start, end - start, voxels.shape[:2], "the .sif file")
    return replace(series, timeline=timeline, files=[*series.files, sif])


def from_memory(image: Any, name: str) -> Series:
    """From a nibabel image. Its `extra` dictionary, or else the sidecar of its file, serves as the sidecar."""
    sidecar = image.extra or (read_sidecars(Path(image.get_filename()))[0] if image.get_filename() else {})
    return with_sidecar(name, *in_memory(image, name), sidecar, [])


def open_nifti(path: Path) -> tuple[Grid, Voxels]:
    return open_volume(path)[:2]


def with_sidecar(source: str, grid: Grid, voxels: Voxels, sidecar: Sidecar, files: list[Path]) -> Series:
    units = str(sidecar.get("Units") or "") or None
    if (
        units
        and units.lower() in ("g/ml", "gml", "suv", "suvbw", "{suvbw}g/ml")
        and sidecar.get("SUVType", "BW") == "BW"
    ):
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
        assumed_axes=None if grid.is_oriented else AssumedAxes(grid.axes, _NO_ORIENTATION),
    )


def make_header(grid: Grid, frames: int, window: tuple[float, float]) -> Any:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape((*grid.shape[::-1], *([frames] if frames > 1 else [])))
    header.set_data_dtype(np.float32)
    # A quaternion cannot hold the slight skew of rounded direction cosines, so the sform is taken back from it.
    space = grid.space or ALIGNED_SPACE  # with a code of zero, viewers would ignore the affine
    header.set_qform(grid.affine, space)
    header.set_sform(header.get_qform(), space)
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


def display_window(values: Array, *, is_signed: bool = False) -> tuple[float, float]:
    """A range that holds zero, and that a few outliers do not set. Unless `is_signed`, a few negatives are noise."""
    finite = values[np.isfinite(values) & (values != 0)]
    low, high = np.percentile(finite, [0.5 if is_signed else 5, 99.5]) if len(finite) else (0, 1)
    low = min(low, 0) if is_signed or low < -0.2 * abs(high) else 0
    return float(low), float(high if high > 0 else 0 if low < 0 else 1)
