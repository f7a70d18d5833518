"""Whether a map of the anatomy would match an image far better if it were shifted, mirrored or turned over.

The measure is the correlation ratio, the share of the picture's variance that the regions' means explain. It needs no
knowledge of which regions are hot.
"""

from typing import NamedTuple

import numpy as np

from tracermap.imaging.grid import Array

MOST_CELLS, MOST_REGIONS = 12_000, 8
"""Few enough to try every shift within a tenth of a second. The smaller regions count as one."""
_TURNS = ((0,), (1,), (2,), (1, 2))
"""The axes that a mistake of orientation reverses. The last is DICOM's LPS taken for RAS."""
_ALLOWED_MM = 12.0
"""What breathing and registration leave."""
_LEAST_EXPLAINED, _BETTER, _MORE_EVEN = 0.15, 1.2, 1.5
"""Elsewhere, the regions must explain this share, and beat their own place by these factors, to be refused. Right
masks of simulated brain, body and therapy scans stay under 1.2 for the last."""


class _Match(NamedTuple):
    explained: float
    unevenness: float
    """The variance within the regions."""
    millimetres: float


def better_place(cells: Array, regions: list[Array], spacing: Array) -> str | None:
    """In words, where the image shows the regions, if that is not where they are. All are on one coarse grid."""
    # The root keeps one hot organ from outweighing the outline of the body.
    picture = np.sqrt(np.clip(cells, 0, np.quantile(cells, 0.995))).astype(np.float32)
    masks = np.array([region for region in regions if region.any()], np.float32)
    if not len(masks) or masks.sum() >= picture.size or not picture.var() > 0:
        return None
    from scipy import fft  # slow to import, and convert loads this module

    padded = [fft.next_fast_len(int(1.6 * n), real=True) for n in picture.shape]
    spectra, counts = np.conj(fft.rfftn(masks, padded, axes=(1, 2, 3))), masks.sum(axis=(1, 2, 3))
    steps = [np.fft.fftfreq(n, 1 / n) * size for n, size in zip(padded, spacing, strict=True)]
    distance = np.sqrt(sum(step**2 for step in np.ix_(*steps)))

    def best_matches(seen: Array, *limits_mm: float) -> list[_Match]:
        sums = fft.irfftn(spectra * fft.rfftn(seen, padded), padded, axes=(1, 2, 3))
        squares = fft.irfftn(spectra.sum(axis=0) * fft.rfftn(seen**2, padded), padded)
        of_means, inside, total = np.tensordot(1 / counts, sums**2, 1), sums.sum(axis=0), seen.sum()
        outside = (total - inside) / (seen.size - counts.sum())
        explained = (of_means + outside * (total - inside) - total**2 / seen.size) / (seen.var() * seen.size)
        explained *= inside / counts.sum() > outside  # the regions are on the tissue, and not around it
        places = [np.argmax(np.where(distance <= limit, explained, -1)) for limit in limits_mm]
        return [_Match(explained.flat[n], (squares - of_means).flat[n], distance.flat[n]) for n in places]

    own, shifted = best_matches(picture, _ALLOWED_MM, np.inf)

    def is_better(match: _Match) -> bool:
        is_telling = match.explained > max(_LEAST_EXPLAINED, _BETTER * own.explained)
        return is_telling and own.unevenness > _MORE_EVEN * max(match.unevenness, 0.01 * counts.sum() * picture.var())

    if is_better(shifted):
        return f"{shifted.millimetres:.0f} mm away"
    if own.explained * _BETTER < 1 and any(is_better(*best_matches(np.flip(picture, axes), np.inf)) for axes in _TURNS):
        return "mirrored or turned over"
    return None
