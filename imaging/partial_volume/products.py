"""The dot products of many patches with many others. One at a time, a brain's labels would take seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.compiling import compiled
from tracermap.imaging.grid import Array
from tracermap.imaging.partial_volume.patches import Patch


@dataclass(frozen=True)
class Packed:
    """Patches, end to end in one array."""

    values: Array
    places: Array
    """For each: where its box starts, where it stops, and where its values start."""

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> Self:
        starts = np.cumsum([0, *(patch.values.size for patch in patches)]).tolist()
        low = [[span.start for span in patch.box] for patch in patches]
        places = [
            [*at, *np.add(at, each.values.shape), start] for at, each, start in zip(low, patches, starts, strict=False)
        ]
        values = np.concatenate([np.empty(0), *(patch.values.ravel() for patch in patches)], dtype=np.float32)
        return cls(values, np.array(places, np.int64).reshape(-1, 7))

    @classmethod
    def of_image(cls, image: Array) -> Self:
        return cls.of([Patch(tuple(slice(0, n) for n in image.shape), image)])

    def dot(self, others: "Packed", *, is_symmetric: bool = False) -> Array:
        """(own, others)."""
        return _products(self.values, self.places, others.values, others.places, is_symmetric)


@compiled
def _products(values: Array, places: Array, other_values: Array, other_places: Array, is_symmetric: bool) -> Array:
    products = np.zeros((len(places), len(other_places)))
    for row in range(len(places)):
        for column in range(row if is_symmetric else 0, len(other_places)):
            a, b = places[row], other_places[column]
            first, length = max(a[2], b[2]), min(a[5], b[5]) - max(a[2], b[2])
            if length <= 0:
                continue
            # A sum for each x lets the inner loop use vector instructions, in a fixed order.
            total, sums = 0.0, np.zeros(length, np.float32)
            for z in range(max(a[0], b[0]), min(a[3], b[3])):
                for y in range(max(a[1], b[1]), min(a[4], b[4])):
                    mine = values[a[6] + ((z - a[0]) * (a[4] - a[1]) + y - a[1]) * (a[5] - a[2]) + first - a[2] :]
                    theirs = other_values[
                        b[6] + ((z - b[0]) * (b[4] - b[1]) + y - b[1]) * (b[5] - b[2]) + first - b[2] :
                    ]
                    for x in range(length):
                        sums[x] += mine[x] * theirs[x]
                for x in range(length):
                    total += sums[x]
                    sums[x] = 0
            products[row, column] = total
            if is_symmetric:
                products[column, row] = total
    return products
