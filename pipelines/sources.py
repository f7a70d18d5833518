"""From a job's options to its opened inputs."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_study
from tracermap.imaging.masks import Mask, read_mask
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.series import Series
from tracermap.pipelines.record import Record
from tracermap.pipelines.settings import flag, require


def overrides_of(options: Any) -> Overrides:
    return Overrides(**{field.name: getattr(options, field.name, None) for field in fields(Overrides)})


def sidecars_of(options: Any) -> list[Path]:
    return [Path(path) for path in options.sidecar or []]


def as_image(source: Any, options: Any) -> Any:
    """A bare array becomes an image, since voxels never travel without their affine."""
    if not isinstance(source, np.ndarray):
        return source
    if options.affine is None:
        raise InputError("the array", "it has no geometry. Give affine=, or a nibabel image.")
    import nibabel

    return nibabel.Nifti1Image(source, np.asarray(options.affine), dtype=np.float32)


def open_study(options: Any) -> Series:
    sources = [as_image(source, options) for source in require(options, "source", "the image")]
    return load_study(sources, overrides_of(options), options.series, sidecars_of(options))


def note_series(record: Record, series: Series, role: str = "image", prefix: str = "") -> None:
    record.patients.add(series.patient)
    record.add_input(role, series.files)
    activity = series.activity and f"{series.activity / 1e6:g} MBq"
    record.add_facts(series.timeline, prefix, units=series.units, injected_activity=activity)


def open_mask(record: Record, role: str, source: Any, grid: Grid) -> Mask:
    mask = read_mask(source, grid)
    if any(patient.differs_from(mask.patient) for patient in record.patients):
        record.warn(
            f"The file given for --{role} names another patient than the image. Check that it belongs to this scan."
        )
    record.patients.add(mask.patient)
    record.add_input(role, mask.files)
    record.warn(*mask.warnings)
    return mask


def refuse_for_table(options: Any, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(flag(name), "it applies to images, and the input is a table. Leave it out.")
