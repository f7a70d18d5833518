"""Which statuses of a PET run need attention: those in the organ that is measured, not in the scalp or a vessel."""

import re

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.pet.curves import PetCurves

_EARLY_MINUTES, _MOST_FRAMES, _MOST_VOXELS = (1, 6), 6, 2_000_000
_DIM, _BRIGHT = 0.25, 0.55
"""Early uptake, of the organ's. The scalp has about a fifth of the brain's, and white matter a half."""
_ATLAS_REGIONS, _TINY_ML = 30, 1.0
_NOT_BRAIN = re.compile(r"vessel|csf|ventricle|lat.vent|choroid|hypointens|chiasm|skull|extra.?cerebral", re.IGNORECASE)
"""FreeSurfer's names, since a table does not tell its regions' sizes."""


def organ_shares(image: MaskedImage[Frames], status: Voxels) -> Array:
    """For each status, the share of the organ that has it. Voxels count by their early uptake."""
    step, uptakes, codes = -(-np.count_nonzero(image.mask) // _MOST_VOXELS), [], []
    filled = np.flatnonzero(image.mask.any(axis=(1, 2)))[::step]
    for segment in image.segments:
        early = _early_frames(segment.timing)
        for first in filled[(filled >= segment.slices.start) & (filled < segment.slices.stop)].tolist():
            own = status.read_frame(0, slice(first, first + 1)).astype(np.uint8)
            tried = own != Status.OUTSIDE_MASK
            uptakes.append(image.voxels.read(slice(first, first + 1), early.tolist()).mean(axis=0)[tried])
            codes.append(own[tried])
    uptake = np.concatenate(uptakes)
    # Nothing shows that a voxel with missing data was dim.
    weights = np.nan_to_num(np.interp(uptake / _organ_level(uptake), (_DIM, _BRIGHT), (0, 1)), nan=1)
    return np.asarray(np.bincount(np.concatenate(codes), weights, max(Status) + 1) / weights.sum())


def minor_regions(curves: PetCurves, rows: list[Row]) -> Array:
    """The empty, tiny and dim regions of an atlas. Of a few regions, each was chosen and matters."""
    if len(curves.names) < _ATLAS_REGIONS:
        return np.zeros(len(curves.names), bool)
    uptake = np.zeros(len(curves.names))
    for group in curves.groups:
        early = group.curves.values[_early_frames(group.curves.timing)].mean(axis=0)
        uptake[group.rows] = np.maximum(uptake[group.rows], early)
    named = np.array([bool(_NOT_BRAIN.search(name)) for name in curves.names])
    tiny = np.array([row.get("volume_ml", np.inf) < _TINY_ML for row in rows])
    return np.asarray(named | tiny | (uptake <= _DIM * np.median(uptake)))


def _early_frames(frames: Frames) -> Array:
    """A few after the bolus has passed, when uptake still follows delivery. Of a late scan, the first."""
    first, last = np.searchsorted(frames.mid, _EARLY_MINUTES).clip(max=len(frames) - 1)
    return np.unique(np.linspace(first, last, _MOST_FRAMES).astype(int))


def _organ_level(uptake: Array) -> float:
    """The uptake below which half of all that is taken up lies."""
    ordered = np.sort(uptake[(uptake > 0) & (uptake < np.inf)])
    total = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(total, total[-1] / 2)]) if len(ordered) else np.nan
