"""Rigid registration of an MR or CT to a PET image, from anywhere, and the test of whether it succeeded."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tracermap.imaging.grid import Array, bin_volume
from tracermap.imaging.registration.joint_histogram import JointHistogram, rigid_matrix, values_at
from tracermap.imaging.registration.pictures import Picture

_SEARCH_POINTS, _COARSE_POINTS, _FINE_POINTS = 1000, 3000, 40_000
_COARSE_CELLS = 18
"""Across the smaller of the two bodies, in the search and the first refinement."""
_MOST_PLACES = 1500
_PITCHES = list(np.radians([(0, 0, 0), (-25, 0, 0), (25, 0, 0)]))
"""Turns to start from, as rotation vectors. Heads differ most in how far they are tilted back."""
_FURTHEST_TURN = np.radians(60)
_DECOYS = list(np.pi * np.eye(3))
_CLEAR_AGREEMENT, _LEAST_AGREEMENT, _LEAD = 0.45, 0.1, 1.12
"""In phantoms, the edges of the same body agree by 0.35 to 0.75, and those of different parts by up to 0.35. The same
body has 1.25 to 3 times the information of its best decoy, and a different part up to 1.05 times."""
_BODY_LEVEL = 0.12
"""Of the range of values."""


@dataclass(frozen=True)
class Alignment:
    to_pet: Array
    """From the anatomy's RAS millimetres to the PET's."""
    edge_agreement: float
    """How parallel the two images' edges lie: 0 by chance, and 1 at best."""
    is_match: bool
    """Whether the two show the same part of a body at that pose."""


@dataclass(frozen=True)
class _Subject:
    """A picture whose values are spread evenly from 0 to 1, and where it shows the patient."""

    picture: Picture
    body: Array

    @classmethod
    def of(cls, picture: Picture, blur_mm: float) -> "_Subject":
        values = ndimage.gaussian_filter(picture.values, blur_mm / np.array(picture.grid.spacing), mode="nearest")
        some = values.ravel()[:: 2 * (values.size // 100_000) + 1]
        low = np.percentile(some, 2)
        # The upper quartile of what stands out is the tissue's level, whatever bone or a hot organ may reach.
        bright = some[some > some.mean()]
        level = low + _BODY_LEVEL * ((np.median(bright) if len(bright) else low) - low)
        tissue = some[some > level]
        if not len(tissue):
            return cls(Picture(np.zeros_like(values), picture.grid), np.zeros(values.shape, bool))
        # Half by rank, which shows the soft tissue of a CT and the cortex beside a hot striatum, and half by value.
        knots = np.r_[low, np.percentile(tissue, np.linspace(0, 99.8, 24))]
        spread = (np.r_[0, np.linspace(0.1, 1, 24)] + (knots - low) / (knots[-1] - low)) / 2
        return cls(Picture(np.interp(values, knots, spread).astype(np.float32), picture.grid), values > level)

    @property
    def volume(self) -> float:
        """In mm³."""
        return 1000 * self.picture.grid.voxel_ml * np.count_nonzero(self.body)

    def points(self, count: int, margin_mm: float) -> Array:
        """Random ones in and around the body. They fall between voxels, so that no whole-voxel shift is favoured."""
        grid, rng = self.picture.grid, np.random.default_rng(0)
        near = ndimage.maximum_filter(self.body, 2 * np.rint(margin_mm / np.array(grid.spacing)).astype(int) + 1)
        places = np.flatnonzero(near)
        indices = np.column_stack(np.unravel_index(np.sort(rng.choice(places, count)), grid.shape))
        return grid.to_world(np.clip(indices + rng.uniform(-0.5, 0.5, indices.shape), 0, np.array(grid.shape) - 1))

    def coarse(self, cell_mm: float) -> "_Subject":
        grid = self.picture.grid
        factors = tuple(
            max(min(round(cell_mm / size), n // 4), 1) for size, n in zip(grid.spacing, grid.shape, strict=True)
        )
        picture = Picture(bin_volume(self.picture.values, factors), grid.binned(factors)).smoothed()
        return _Subject(picture, bin_volume(self.body.astype(np.float32), factors) > 0.3)


def align_anatomy(anatomy: Picture, pet: Picture) -> Alignment:
    """By mutual information. The images may lie anywhere, and either may show only a part of what the other does."""
    voxel = float(np.prod(pet.grid.spacing) ** (1 / 3))
    subjects = [_Subject.of(anatomy, 0.7 * voxel), _Subject.of(pet, 0.4 * voxel)]
    small, large = sorted(subjects, key=lambda subject: subject.volume)
    if not small.volume:
        return Alignment(np.eye(4), 0.0, is_match=False)
    cell = max(small.volume ** (1 / 3) / _COARSE_CELLS, 1.5 * voxel)
    coarse = small.coarse(cell), large.coarse(cell)
    points = small.points(_FINE_POINTS, cell)
    fine = JointHistogram.at(points, small.picture, large.picture, 32)
    pose = fine.refined(_coarse_pose(*coarse, cell, np.eye(4), _PITCHES), 40)
    agreement = _edge_agreement(small, large, points[::4], pose, voxel)

    def beats_decoys() -> bool:
        """Another part of the body fits about as well upside down, or back to front, as the right way round."""
        rough = JointHistogram.at(points[::5], small.picture, large.picture, 24)
        decoys = [rough.refined(_coarse_pose(*coarse, cell, pose, [turn]), 10) for turn in _DECOYS]
        return fine.information(pose) > _LEAD * max(map(fine.information, decoys))

    is_upright = Rotation.from_matrix(pose[:3, :3]).magnitude() < _FURTHEST_TURN
    is_match = agreement > _CLEAR_AGREEMENT or (agreement > _LEAST_AGREEMENT and is_upright and beats_decoys())
    return Alignment(pose if small is subjects[0] else np.linalg.inv(pose), agreement, is_match=is_match)


def _coarse_pose(small: _Subject, large: _Subject, cell: float, start: Array, turns: list[Array]) -> Array:
    """The best pose that the start leads to, turned by the first of the turns, or a search through the larger body."""
    points = small.points(_SEARCH_POINTS, 2 * cell)
    search = JointHistogram.at(points, small.picture, large.picture, 8)
    centre, places = points.mean(axis=0), _places(large, 2.5 * cell)
    turned = [start @ rigid_matrix(turn, np.zeros(3), centre) for turn in turns]
    shifts = places - (start @ [*centre, 1])[:3]
    tried = [pose + np.outer([*shift, 0], [0, 0, 0, 1]) for pose, shift in product(turned, shifts)]
    scores = np.array([search.information(pose) for pose in tried])
    starts, apart = turned[:1], np.tile(places, (len(turns), 1))
    for _ in range(len(turns) + 2):
        starts.append(tried[best := int(np.argmax(scores))])
        scores[np.linalg.norm(apart - apart[best], axis=1) < 3 * cell] = -np.inf
    coarse = JointHistogram.at(small.points(_COARSE_POINTS, 2 * cell), small.picture, large.picture, 16)
    return max((coarse.refined(each, 25) for each in starts), key=coarse.information)


def _places(subject: _Subject, step_mm: float) -> Array:
    """A lattice through the body, as rows of RAS points."""
    grid = subject.picture.grid
    step_mm = max(step_mm, (subject.volume / _MOST_PLACES) ** (1 / 3))
    axes = [
        np.arange(step_mm / size / 2 % n, n, step_mm / size) for size, n in zip(grid.spacing, grid.shape, strict=True)
    ]
    lattice = np.array(list(product(*axes)))
    inside = ndimage.binary_closing(np.pad(subject.body, 2), iterations=2)[*(lattice.astype(int).T + 2)]
    return grid.to_world(np.r_[lattice[inside], [ndimage.center_of_mass(subject.body)]])


def _edge_agreement(small: _Subject, large: _Subject, points: Array, pose: Array, step_mm: float) -> float:
    """Mutual information is high for any two round bodies. Only the same body has its edges parallel throughout."""
    indices = large.picture.grid.to_index(points @ pose[:3, :3].T + pose[:3, 3])
    seen = np.all((indices >= 0) & (indices <= np.array(large.picture.grid.shape) - 1), axis=1)

    def slopes(picture: Picture, matrix: Array) -> Array:
        ends = points[seen] + step_mm * np.r_[np.eye(3), -np.eye(3)][:, None]
        values = values_at(picture, ends.reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]).reshape(2, 3, -1)
        return np.asarray(values[0] - values[1])

    own, theirs = slopes(small.picture, np.eye(4)), slopes(large.picture, pose)
    strengths = np.sum(own**2, axis=0), np.sum(theirs**2, axis=0)
    # Each edge counts by its strength, so one that the other image lacks counts against them.
    aligned = np.sum(1.5 * np.sum(own * theirs, axis=0) ** 2 / (np.sqrt(np.prod(strengths, axis=0)) + 1e-30))
    aligned -= 0.5 * np.sum(np.sqrt(np.prod(strengths, axis=0)))
    return float(aligned / (np.sqrt(strengths[0].sum() * strengths[1].sum()) + 1e-30))
