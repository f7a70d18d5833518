"""Later therapy scans registered to the first, and resampled on its grid."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.load import load_ct
from tracermap.imaging.registration.emission import FEWEST_SLICES, Alignment, Failure, pose, pose_picture
from tracermap.imaging.registration.following import emission_picture, follow_organs
from tracermap.imaging.registration.mutual_information import SIMPLEITK
from tracermap.imaging.registration.pictures import Picture
from tracermap.imaging.registration.transforms import describe_transform
from tracermap.imaging.registration.warp import resample_frame
from tracermap.imaging.series import Series
from tracermap.imaging.voxels import Store, Voxels
from tracermap.pipelines.contours import frame_key
from tracermap.pipelines.engine.gaps import slice_totals
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.results.checks import REGISTRATION, Outcome, note_check
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import PlacedScan
from tracermap.pipelines.tia.scans import Scan


def register(scans: list[Scan], kind: str, cts: Sequence[Source], engine: Engine, record: Record) -> list[Alignment]:
    """How each scan lies against the first. `kind` is rigid, deformable or off."""
    if kind == "off" and len(scans) > 1:
        note_check(record, REGISTRATION, Outcome.OFF, "--register is off, so the scans are taken to lie alike.")
    if kind == "off" or len(scans) == 1:
        return [Alignment()] * len(scans)
    if min(min(scan.grid.shape) for scan in scans) < FEWEST_SLICES:
        raise InputError(scans[0].series.source, "it has too few slices to register. Use --register off.")
    tasks = [partial(_ct_picture, ct) for ct in _matched(cts, scans, record)]
    tasks = tasks or [partial(pose_picture, scan.voxels, scan.frame, scan.grid) for scan in scans]
    first, *later = engine.map(tasks, "Reading", here=True)
    pairs = [partial(_align, scan, first, picture) for scan, picture in zip(scans[1:], later, strict=True)]
    record.step(
        f"Later scans were aligned with the first by rigid registration of "
        f"{'their CTs' if cts else 'their activity'} on mutual information, refined on fine detail.",
        SIMPLEITK,
    )
    poses = list(engine.map(pairs, "Registering", here=True))
    note_check(record, REGISTRATION, Outcome.PASSED)
    return [Alignment(), *(_with_organs_followed(scans, poses, engine, record) if kind == "deformable" else poses)]


def _with_organs_followed(scans: list[Scan], poses: list[Alignment], engine: Engine, record: Record) -> list[Alignment]:
    tasks = [partial(emission_picture, scan.voxels, scan.frame, scan.grid) for scan in scans]
    first, *later = engine.map(tasks, "Reading", here=True)
    deformations = list(follow_organs(first, [(picture, p.warp) for picture, p in zip(later, poses, strict=True)]))
    record.step(
        "Each organ and lesion was then followed by itself, with its volume and activity conserved."
        if any(deformations)
        else "No organ or lesion had moved beyond that."
    )
    return [replace(posed, deformation=found) for posed, found in zip(poses, deformations, strict=True)]


def placed(scans: list[Scan], alignments: list[Alignment], record: Record) -> list[PlacedScan]:
    result = [
        PlacedScan(
            scan.hours,
            scan.given_as,
            scan.grid,
            frame_key(scan.series.frame_of_reference),
            describe_transform(alignment.transform),
            scan.fraction * scan.series.injected_activity() / 1e6,
            alignment.moved_mm,
            alignment.correlation,
            alignment.deformation,
        )
        for scan, alignment in zip(scans, alignments, strict=True)
    ]
    record.note(scans=[scan.row for scan in result], placements=[scan.placement for scan in result])
    return result


def stacked(scans: list[Scan], alignments: list[Alignment], engine: Engine) -> Store:
    """All scans on the first one's grid, with NaN where a scan does not reach."""
    grid = scans[0].grid
    stack = engine.store((len(scans), *grid.shape))
    moves = [
        partial(resample_frame, scan.voxels, scan.frame, scan.grid, grid, alignment.warp, stack, index)
        for index, (scan, alignment) in enumerate(zip(scans, alignments, strict=True))
    ]
    list(engine.map(moves, "Resampling", task_bytes=150e6, here=True))
    # A scan that was padded to a common grid has whole slices of zeros where the others have activity.
    totals = slice_totals(stack)
    padded = (totals == 0) & (totals / (totals.max(axis=1, keepdims=True) + 1e-300) > 0.02).any(axis=0)
    for index, z in np.argwhere(padded).tolist():
        stack.write(index, z, np.full((1, *grid.shape[1:]), np.nan, np.float32))
    for index, scan in enumerate(scans):
        if not any(np.isfinite(stack.read_frame(index, slices)).any() for slices in stack.piece_slices()):
            raise InputError(
                scan.series.source, "it is empty where the first scan lies. Check it, or use --register rigid."
            )
    return stack


def binned_stack(stack: Voxels, box: tuple[slice, ...], factors: tuple[int, ...], missing: float = np.nan) -> Array:
    """A box of every frame, at less detail. A voxel without a value counts as `missing`."""
    step = 16 * factors[0]
    slabs = [slice(first, min(first + step, box[0].stop)) for first in range(box[0].start, box[0].stop, step)]

    def binned(frame: int, slab: slice) -> Array:
        values = stack.read_frame(frame, slab)[:, box[1], box[2]]
        return bin_volume(np.where(np.isnan(values), np.float32(missing), values), factors)

    return np.array([np.concatenate([binned(frame, slab) for slab in slabs]) for frame in range(stack.shape[0])])


def _ct_picture(ct: Series) -> Picture:
    picture = Picture.of(ct.voxels, 0, ct.grid)
    return Picture((np.clip(picture.values, -1000, 1000) + 1000) / 2000, picture.grid)


def _matched(sources: Sequence[Source], scans: list[Scan], record: Record) -> list[Series]:
    """Each scan's CT: by frame of reference where that tells, and otherwise in the order given."""
    cts = [load_ct(source) for source in sources]
    if not cts:
        return []
    if len(cts) != len(scans):
        raise InputError("--ct", f"{len(cts)} given for {len(scans)} scans. Give each scan's CT, or none.")
    for ct in cts:
        record.add_input("ct", ct.files)
        if ct.patient.differs_from(scans[0].series.patient):
            raise InputError(ct.source, "it is of another patient than the scans. Give their own CTs.")
    by_frame = {ct.frame_of_reference: ct for ct in cts if ct.frame_of_reference}
    own = [by_frame.get(scan.series.frame_of_reference or "") for scan in scans]
    if len(by_frame) == len(scans) and all(own):
        return [ct for ct in own if ct]
    return [cts[scan.given_as - 1] for scan in scans]


def _align(scan: Scan, fixed: Picture, moving: Picture) -> Alignment:
    way_out = (
        "Check that it shows the same anatomy; give the CTs with --ct, or align the scans yourself and use "
        "--register off."
    )
    return pose(fixed, moving, min(scan.grid.spacing), Failure(scan.series.source, "the first scan", way_out))
