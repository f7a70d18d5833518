"""A dynamic study that comes as one 3D file for each frame."""

import re
from dataclasses import replace
from pathlib import Path

from tracermap.imaging.errors import InputError
from tracermap.imaging.formats.nifti import with_sidecar
from tracermap.imaging.series import MOST_FRAMES, Series
from tracermap.imaging.voxels import Gathered

_SHARED_KEYS = ("Units", "ImageDecayCorrected", "ImageDecayCorrectionTime", "InjectionStart", "PatientID")


def are_frames(parts: list[Series]) -> bool:
    """Whether these are single volumes without times of their own, so that only their order can time them."""
    return len(parts) > 1 and all(
        part.voxels.shape[0] == 1 and part.timeline.start is None and part.dicom is None for part in parts
    )


def are_numbered(parts: list[Series]) -> bool:
    """Whether their names differ in their numbers alone."""
    return len({re.sub(r"\d+", "0", part.source) for part in parts}) == 1


def stacked(parts: list[Series]) -> Series:
    parts = _in_order(parts)
    first = parts[0]
    if len(parts) > MOST_FRAMES:
        raise InputError(first.source, f"there are more than the limit of {MOST_FRAMES} frames. Give fewer.")
    for part in parts:
        if not part.grid.matches(first.grid):
            raise InputError(part.source, f"it is on another grid than {first.source}. Resample them to one grid.")
        if differing := [key for key in _SHARED_KEYS if part.sidecar.get(key) != first.sidecar.get(key)]:
            raise InputError(
                part.source,
                f"its sidecar gives another {differing[0]} than that of {first.source}. "
                "Make them agree, or give each its own FrameTimesStart and FrameDuration.",
            )
    voxels, files = Gathered([(part.voxels, 0) for part in parts]), [file for part in parts for file in part.files]
    whole = with_sidecar(first.source, first.grid, voxels, first.sidecar, list(dict.fromkeys(files)))
    return replace(whole, kind=first.kind, keep_alive=parts)


def _in_order(parts: list[Series]) -> list[Series]:
    """By their numbers, since a shell lists frame10 before frame2. Other names stay in the order given."""
    names = [part.source for part in parts]
    if all(part.files for part in parts) and len(set(map(Path, names))) < len(names):
        raise InputError(max(names, key=names.count), "it is given twice. Give each frame once.")
    if not are_numbered(parts):
        return parts
    ordered = sorted(parts, key=lambda part: [int(digits) for digits in re.findall(r"\d+", part.source)])
    by_number = [part.source for part in ordered]
    # Shells sort by bytes or, in most locales, without regard to punctuation.
    if names not in (by_number, sorted(names), *(sorted(names, key=lambda name: re.sub(r"[\W_]", "", name)),)):
        raise InputError(names[0], "the frames are not given in the order of their numbers. Sort or rename them.")
    return ordered
