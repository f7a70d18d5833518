"""What the fits of registration and of partial volume share."""

import numpy as np

from tracermap.imaging.grid import Array


def inverse(matrix: Array) -> Array:
    """Of a symmetric matrix whose rows have any scale. Directions that it leaves undetermined get zero."""
    scale = 1 / np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), np.inf))
    return np.asarray(np.linalg.pinv(matrix * scale * scale[:, None], 1e-9, hermitian=True) * scale * scale[:, None])
