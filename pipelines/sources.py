"""From a job's options to its opened inputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_study
from tracermap.imaging.masks import Mask, read_mask
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.redaction import name_from_file
from tracermap.imaging.regions import Region
from tracermap.imaging.series import Series
from tracermap.imaging.sidecar import stem
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.groups import Reading, ReadingFrames, Source
from tracermap.pipelines.options.job import require
from tracermap.pipelines.results.record import Record


def overrides_of(reading: Reading) -> Overrides:
    return Overrides(
        reading.units,
        reading.calibration,
        reading.frames if isinstance(reading, ReadingFrames) else None,
        reading.nuclide,
        reading.decay_corrected_to,
        reading.injected_at,
        reading.activity,
        reading.weight,
        reading.orientation,
    )


def as_image(source: Source, affine: Any) -> Source:
    """A bare array becomes an image, since voxels never travel without their affine."""
    if not isinstance(source, np.ndarray):
        return source
    if affine is None:
        raise InputError("the array", "it has no geometry. Give affine=, or a nibabel image.")
    import nibabel

    return nibabel.Nifti1Image(source, np.asarray(affine), dtype=np.float32)


def open_study(sources: Sequence[Source], reading: ReadingFrames) -> Series:
    images = [as_image(source, reading.affine) for source in require(sources, "the image")]
    return load_study(images, overrides_of(reading), reading.series, [Path(path) for path in reading.sidecar])


def note_series(record: Record, series: Series, role: str = "image", prefix: str = "") -> None:
    record.patients.add(series.patient)
    record.add_input(role, series.files)
    activity = series.activity and f"{series.activity / 1e6:g} MBq"
    record.add_facts(series.timeline, prefix, units=series.units, injected_activity=activity)


def open_mask(record: Record, role: str, source: Source, grid: Grid) -> Mask:
    return note_mask(record, role, read_mask(source, grid))


def note_mask(record: Record, role: str, mask: Mask) -> Mask:
    if any(patient.differs_from(mask.patient) for patient in record.patients):
        record.warn(
            f"The file given for --{role} names another patient than the image. Check that it belongs to this scan."
        )
    record.patients.add(mask.patient)
    mask = _without_patients(mask, record)
    record.add_input(role, mask.files)
    record.warn(*mask.warnings)
    return mask


def _without_patients(mask: Mask, record: Record) -> Mask:
    """Structures and their files are sometimes named after the patient. This is where such names come in."""
    folders = {stem(file): file.absolute().parent for file in mask.files}
    neighbours = [stem(file) for file in Path(mask.source).glob("[!.]*.nii*")] if Path(mask.source).is_dir() else []

    def cleaned(region: Region) -> str:
        name = region.name
        if name in folders:
            name = name_from_file(name, neighbours, folders[name]) or str(region.label)
        return name if name == str(region.label) else record.without_patients(name)

    names = {region.name: (cleaned(region), region.label) for region in (*mask.parts, *mask.regions)}
    counts = Counter(name for name, _ in names.values())
    renamed = {old: new + f" ({label})" * (counts[new] > 1) for old, (new, label) in names.items() if new != old}
    # The mask can be drawn again from its file, so the record also takes the old names out of all that is written.
    record.renamed |= renamed
    return replace(mask, regions=[replace(each, name=renamed.get(each.name, each.name)) for each in mask.regions])


def refuse_for_table(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(flag(name), "it applies to images, and the input is a table. Leave it out.")
