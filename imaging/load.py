"""From whatever the user points at to the series that they mean."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracermap.imaging.archive import Listing, list_files
from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import ecat, frame_files, nifti
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.series import Series, join
from tracermap.imaging.sniff import VOLUMES, Kind, header_beside, kind_of
from tracermap.imaging.tables.pet import read_frames

if TYPE_CHECKING:
    from tracermap.imaging.dicom.catalogue import Entry


def load_study(
    sources: Sequence[Any], overrides: Overrides, series: str | None = None, sidecars: Sequence[Path] = ()
) -> Series:
    """One image. A dynamic study in several series or runs is joined."""
    groups = [_candidates(source, series, ("PT", "NM"), sidecars, as_frames=True) for source in sources]
    if len(groups) > 1 or len(groups[0][0]) == 1 or series or not groups[0][1]:
        return _joined([part for parts, entries in groups for part in _one_or_named(parts, entries, series)], overrides)
    parts, entries = groups[0]
    dynamic = [part for part, entry in zip(parts, entries, strict=True) if part.voxels.shape[0] > 1 or entry.is_dynamic]
    if dynamic and overrides.frames is None:
        with suppress(InputError):  # series that overlap in time or differ in grid are alternatives, not parts
            return join([overrides.applied_to(part) for part in (dynamic if len(dynamic) > 1 else parts)])
    if len(dynamic) == 1:
        return overrides.applied_to(dynamic[0])
    raise _choose(entries)


def _joined(parts: list[Series], overrides: Overrides) -> Series:
    # A pattern such as frame* names both halves of each pair.
    named = {part.source for part in parts}
    parts = [part for part in parts if str(header_beside(Path(part.source)) if part.files else None) not in named]
    if frame_files.are_frames(parts):
        return overrides.applied_to(frame_files.stacked(parts))
    counts = [part.voxels.shape[0] for part in parts]
    if overrides.frames is None or len(parts) == 1:
        return join([overrides.applied_to(part) for part in parts])
    frames = np.column_stack(read_frames(overrides.frames))
    if len(frames) != sum(counts):
        problem = (
            f"the {len(parts)} images have {sum(counts)} frames, but --frames lists {len(frames)}. Make them agree."
        )
        raise InputError(parts[0].source, problem)
    parts = _in_time_order(parts)
    shares = np.split(frames, np.cumsum([part.voxels.shape[0] for part in parts])[:-1])
    return join([replace(overrides, frames=own).applied_to(part) for part, own in zip(parts, shares, strict=True)])


def _in_time_order(parts: list[Series]) -> list[Series]:
    """By their own times since the injection if all have such, and otherwise as given."""
    with suppress(InputError):
        return sorted(parts, key=lambda part: float(part.timeline.since_injection()[0].min()))
    return parts


def load_scans(source: Any, series: str | None = None) -> list[Series]:
    """Every emission series in a source, each one a scan. Of two from the same moment, one must be named."""
    parts, entries = _candidates(source, series, ("PT", "NM"))
    moments = [part.timeline.zero for part in parts]
    if not series and len(set(moments)) < len(moments):
        raise _choose(entries)
    return parts


def load_ct(source: Any) -> Series:
    parts, entries = _candidates(source, None, ("CT",))
    if len(parts) > 1:
        raise InputError(
            source, f"it holds several CT series: {'; '.join(e.title for e in entries)}. Name the folder of one."
        )
    if (assumed := parts[0].assumed_axes) and assumed.doubt:
        raise InputError(source, "it does not state its orientation, which a CT needs. Give it as DICOM or NIfTI.")
    return parts[0]


def load_anatomy(source: Any) -> Series:
    parts, entries = _candidates(source, None, ("MR", "CT"))
    if len(parts) > 1:
        titles = "; ".join(entry.title for entry in entries)
        raise InputError(source, f"it holds several MR or CT series: {titles}. Name the folder of one.")
    return parts[0]


def find(path: Path, sidecars: Sequence[Path] = ()) -> "tuple[list[Entry], list[Series]]":
    """The DICOM series under a path or, where there are none, its other images."""
    if path.exists() and kind_of(path) in VOLUMES:
        return [], [nifti.read_nifti(path, sidecars)]
    from tracermap.imaging.dicom.catalogue import catalogue

    listing = list_files(path)
    entries = catalogue(listing)
    images = [] if entries else [image for file in listing.files if (image := _other_image(listing, file, sidecars))]
    if not entries and not images:
        raise InputError(
            path, "it holds no DICOM, NIfTI, Analyze, MGH or ECAT7 image, or only a cut-off one. Check the path."
        )
    return entries, images


def _other_image(listing: Listing, file: Path, sidecars: Sequence[Path]) -> Series | None:
    kind = kind_of(file)
    if kind not in {*VOLUMES, Kind.ECAT} or header_beside(file):  # a pair counts once, by its header
        return None
    series = ecat.read_ecat(file) if kind is Kind.ECAT else nifti.read_nifti(file, sidecars)
    series = series.with_facts(replace(series.facts, source=str(listing.label(file))))
    return replace(series, files=[listing.source], keep_alive=listing.scratch) if listing.scratch else series


def _candidates(
    source: Any,
    series: str | None,
    modalities: tuple[str, ...],
    sidecars: Sequence[Path] = (),
    *,
    as_frames: bool = False,
) -> "tuple[list[Series], list[Entry]]":
    """With `as_frames`, a folder may hold a numbered 3D file for each frame."""
    if isinstance(source, Series):
        return [source], []
    if not isinstance(source, str | os.PathLike):
        return [nifti.from_memory(source, "the image in memory")], []
    entries, images = find(Path(source), sidecars)
    are_frames = frame_files.are_numbered(images) and all(image.voxels.shape[0] == 1 for image in images)
    if len(images) > 1 and not (as_frames and are_frames):
        raise InputError(source, f"it holds {len(images)} images, such as {images[0].source}. Name the one to use.")
    if images:
        return images, []
    if series:
        wanted = {word.strip() for word in series.split(",")}
        fitting = [e for e in entries if {e.number, e.uid, e.key} & wanted and e.modality in modalities]
    else:
        fitting = [entry for entry in entries if entry.modality in modalities]
        fitting = [entry for entry in fitting if entry.is_volume] or fitting
        fitting = [entry for entry in fitting if entry.is_attenuation_corrected] or fitting
    if not fitting:
        what = f"{' or '.join(modalities)} series{f' {series}' if series else ''}"
        raise InputError(
            source,
            f"it has no {what}, only: {'; '.join(entry.title for entry in entries)}. Check the path and --series.",
        )
    try:
        parts = [entry.read() for entry in fitting]
    except InputError as error:
        hint = f" Or choose with --series among: {'; '.join(entry.title for entry in fitting)}."
        raise InputError(error.source, error.problem + hint * (len(fitting) > 1)) from None
    if not series and any(part.is_quantitative for part in parts):
        fitting = [entry for entry, part in zip(fitting, parts, strict=True) if part.is_quantitative]
        parts = [part for part in parts if part.is_quantitative]
    return parts, fitting


def _one_or_named(parts: list[Series], entries: "list[Entry]", series: str | None) -> list[Series]:
    if entries and len(parts) > (len(series.split(",")) if series else 1):
        raise _choose(entries)
    return parts


def _choose(entries: "list[Entry]") -> InputError:
    unique = len({entry.number for entry in entries}) == len(entries)
    titles = "; ".join(entry.title if unique else f"{entry.title} with UID {entry.uid}" for entry in entries)
    return InputError(entries[0].listing.source, f"it holds several series that fit: {titles}. Choose with --series.")
