"""The mutual information of two images at a rigid pose, quick enough to be tried thousands of times."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from tracermap.compiling import compiled
from tracermap.imaging.grid import Array
from tracermap.imaging.registration.interpolation import linear
from tracermap.imaging.registration.pictures import Picture


@dataclass(frozen=True)
class JointHistogram:
    """Of one image at fixed points, and another wherever a pose takes those. Both have values from 0 to 1."""

    points: Array
    """Rows of RAS millimetres."""
    values: Array
    other: Picture
    bins: int

    @classmethod
    def at(cls, points: Array, fixed: Picture, other: Picture, bins: int) -> Self:
        return cls(points, values_at(fixed, points), other, bins)

    def information(self, pose: Array) -> float:
        """In nats for each point. One that the pose takes beyond the other image tells nothing."""
        to_index = (np.linalg.inv(self.other.grid.affine) @ pose)[2::-1]
        return _information(self.points, self.values, self.other.values, np.ascontiguousarray(to_index), self.bins)

    def refined(self, pose: Array, steps: int) -> Array:
        """The best pose near this one."""
        centre, voxel = self.points.mean(axis=0), min(self.other.grid.spacing)
        radius = float(np.linalg.norm(self.points - centre, axis=1).mean())

        def changed(move: Array) -> Array:
            """Each of the six numbers moves a typical point by so many voxels."""
            return np.asarray(pose @ rigid_matrix(move[:3] * voxel / radius, move[3:] * voxel, centre))

        # Scaled so that the optimiser's first guess at the curvature is about right.
        scale = 30 / max(self.information(pose), 1e-3)
        found = minimize(
            lambda move: -scale * self.information(changed(move)),
            np.zeros(6),
            method="L-BFGS-B",
            options={"maxiter": steps, "maxfun": 10 * steps, "eps": 0.01, "ftol": 1e-6, "gtol": 2e-3},
        )
        return changed(found.x)


def rigid_matrix(turn: Array, shift: Array, centre: Array) -> Array:
    """A turn about the centre, as a vector whose length is the angle in radians, and then a shift."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
    matrix[:3, 3] = centre + shift - matrix[:3, :3] @ centre
    return matrix


def values_at(picture: Picture, points: Array) -> Array:
    from scipy.ndimage import map_coordinates

    return np.asarray(map_coordinates(picture.values, picture.grid.to_index(points).T, float, 1, "nearest"))


@compiled
def _information(points: Array, values: Array, other: Array, m: Array, bins: int) -> float:
    joint = np.zeros((bins + 1, bins + 1))
    nz, ny, nx = other.shape
    for n in range(len(points)):
        r, a, s = points[n, 0], points[n, 1], points[n, 2]
        z = m[0, 0] * r + m[0, 1] * a + m[0, 2] * s + m[0, 3]
        y = m[1, 0] * r + m[1, 1] * a + m[1, 2] * s + m[1, 3]
        x = m[2, 0] * r + m[2, 1] * a + m[2, 2] * s + m[2, 3]
        # Points fade out at the image's faces, and are shared between bins, so that the result has no steps.
        weight = min(z, y, x, nz - 1 - z, ny - 1 - y, nx - 1 - x, 0.5) + 0.5
        if weight > 0:
            own, theirs = values[n] * (bins - 1), linear(other, z, y, x) * (bins - 1)
            row, column = int(own), int(theirs)
            lower, right = weight * (own - row), theirs - column
            joint[row, column] += (weight - lower) * (1 - right)
            joint[row, column + 1] += (weight - lower) * right
            joint[row + 1, column] += lower * (1 - right)
            joint[row + 1, column + 1] += lower * right
    rows, columns, total, information = joint.sum(axis=1), joint.sum(axis=0), joint.sum(), 0.0
    for row in range(bins + 1):
        for column in range(bins + 1):
            if joint[row, column] > 0:
                information += joint[row, column] * np.log(joint[row, column] * total / (rows[row] * columns[column]))
    return information / len(points)
