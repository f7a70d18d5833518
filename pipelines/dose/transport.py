"""Monte Carlo transport of a whole image, as independent batches on the engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tracermap.dosimetry.dose.density import DENSEST_AIR, soft_and_bone
from tracermap.dosimetry.dose.local import GRAY_PER_KEV
from tracermap.dosimetry.dose.transport import electrons
from tracermap.dosimetry.dose.transport.interactions import photon_coefficients
from tracermap.dosimetry.dose.transport.photons import score_photons
from tracermap.dosimetry.dose.transport.scales import Scale, coarsened, refined, scales_for
from tracermap.dosimetry.dose.transport.source import Source
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import grown, relative
from tracermap.imaging.voxels import Gathered, Voxels
from tracermap.pipelines.dose.slabs import total
from tracermap.pipelines.dose.tiles import Patch, Tile, in_slabs
from tracermap.pipelines.engine.scheduler import Engine

_HISTORIES = 125_000
"""Electrons, and photons on each scale, in a batch of unit effort."""
_MOST_VOXELS_PER_HISTORY = 8
_THIN_LUNG, _DENSE_LUNG, _WIDEST_MARGIN = 0.15, 0.35, 32
"""Electrons are followed as far as they go in thin lung or, if that is more voxels than this, in dense lung."""
_NO_CENTROIDS = np.zeros((0, 0, 0, 0), np.float32)


@dataclass(frozen=True)
class Effort:
    """Multiples of `_HISTORIES`."""

    electrons: float
    photons: float
    coarse_photons: float
    """On each of the coarser scales."""


class Transport:
    """The decays of a map of TIA, in MBq·h/mL without gaps or negative values, in a map of density."""

    def __init__(self, tia: Voxels, density: Voxels, mm: tuple[float, ...], source: Source, engine: Engine) -> None:
        self._source, self._engine, self._scales = source, engine, scales_for(tia.shape[1:], mm)
        self.shape = tia.shape[1:]
        self.least_effort = max(total(np.sign, tia) / _MOST_VOXELS_PER_HISTORY / _HISTORIES, 1)
        outflow = self._outflow(Gathered([(tia, 0), (density, 0)]))
        self._cells: list[Voxels] = [Gathered([(tia, 0), (density, 0), (outflow, 0)])]
        for finer, coarser in zip(self._scales, self._scales[1:], strict=False):
            self._cells.append(self._coarsened(self._cells[-1], finer, coarser))
        self._photon_rates = [_rates(cells, None) for cells in self._cells]
        self._electron_rates = _rates(tia, outflow)

    def batches(self, count: int, effort: Effort, seed: tuple[int, ...]) -> Iterator[tuple[int, int, Array]]:
        """For each slab and then each batch: the first slice, the batch, and the Gy from all and from photons alone."""
        kerma: Voxels | None = None
        for level in range(len(self._scales) - 1, 0, -1):
            store = self._engine.store((2 * count, *self._scales[level].shape))
            for first, batch, values in self._on_scale(level, kerma, count, effort, seed):
                store.write(2 * batch, first, values[0])
                store.write(2 * batch + 1, first, values[1])
            kerma = store
        return self._on_scale(0, kerma, count, effort, seed)

    def _on_scale(
        self, level: int, coarser: Voxels | None, count: int, effort: Effort, seed: tuple[int, ...]
    ) -> Iterator[tuple[int, int, Array]]:
        scale, source = self._scales[level], self._source
        photons = effort.coarse_photons if level else effort.photons
        reach = 0.0 if level else _electron_reach(source, scale)

        def task(tile: Tile, batch: int) -> _Batch:
            farther = None
            if coarser is not None:
                covering = tuple(
                    slice(p.start // f, -(-p.stop // f)) for p, f in zip(tile.core, scale.factors, strict=True)
                )
                both = Gathered([(coarser, 2 * batch), (coarser, 2 * batch + 1)])
                farther = Patch.of(both, grown(covering, 2, coarser.shape[1:]))
            keys = np.random.SeedSequence([*seed, level, batch]).generate_state(2, np.uint64)
            rates = self._photon_rates[level] * photons, self._electron_rates * effort.electrons
            return _Batch(tile, Patch.of(self._cells[level], tile.padded), farther, scale, source, reach, *rates, keys)

        margin = scale.cells_within(max(scale.window[-1], reach))
        return in_slabs(task, scale.shape, margin, count, self._engine, "Transport")

    def _outflow(self, voxels: Voxels) -> Voxels:
        scale, store = self._scales[0], self._engine.store((1, *voxels.shape[1:]))

        def task(tile: Tile, _: int) -> partial[Array]:
            return partial(_outflow_of, tile, Patch.of(voxels, tile.padded), scale.cm, self._source.mean_range)

        margin = np.full(3, electrons.FARTHEST_NEIGHBOUR)
        for first, _, values in in_slabs(task, scale.shape, margin, 1, self._engine, "Preparing"):
            store.write(0, first, values[0])
        return store

    def _coarsened(self, cells: Voxels, finer: Scale, coarser: Scale) -> Voxels:
        store, depth = self._engine.store((6, *coarser.shape)), int(finer.factors[0])
        for first in range(0, finer.shape[0], depth):
            values = np.ascontiguousarray(cells.read(slice(first, first + depth)))
            for frame, plane in enumerate(coarsened(*_unpacked(values), finer.factors)):
                store.write(frame, first // depth, plane)
        return store


@dataclass(frozen=True)
class _Batch:
    """One batch in one tile: the kerma in each material or, on the image's own voxels, the dose and the photons'."""

    tile: Tile
    cells: Patch
    farther: Patch | None
    """The kerma that the coarser scales scored."""
    scale: Scale
    source: Source
    electron_reach: float
    photon_rates: Array
    electron_rates: Array
    keys: Array

    def __call__(self) -> Array:
        values, inner, origin, cm = self.cells.read(), self.tile.inner, self.tile.origin, self.scale.cm
        activity, centroids, tissue = _unpacked(values)
        kerma = self._kerma(activity, centroids, tissue)
        if not self.electron_reach:
            return kerma
        moved = np.zeros_like(activity)
        electrons.move_energy(
            moved, activity, values[2], tissue, origin, cm, self.electron_reach,
            self.source.electrons, electrons.step_table(), self.electron_rates, self.keys[1],
        )  # fmt: skip
        density = values[1][inner]
        kerma[1] = kerma[0] * tissue[inner][..., 0] + kerma[1] * tissue[inner][..., 1]
        kerma[0] = kerma[1] + moved[inner] + self.source.charged_kev * activity[inner]
        kerma *= np.float32(GRAY_PER_KEV) * (density >= DENSEST_AIR) / density
        return kerma

    def _kerma(self, activity: Array, centroids: Array, tissue: Array) -> Array:
        tile, scale, scored = self.tile, self.scale, np.zeros_like(tissue)
        score_photons(
            scored, activity, centroids, tissue, tile.origin, scale.cm, scale.window,
            self.source.photons, photon_coefficients(), self.photon_rates, self.keys[0],
        )  # fmt: skip
        kerma = np.moveaxis(scored[tile.inner], -1, 0).copy()
        if self.farther is not None:
            box = tuple(slice(p.start * f, p.stop * f) for p, f in zip(self.farther.box, scale.factors, strict=True))
            kerma += refined(self.farther.read(), scale.factors)[:, *relative(tile.core, box)]
        return kerma


def _unpacked(values: Array) -> tuple[Array, Array, Array]:
    """The activity, its centroids and the tissue, from the frames of the image itself or of a coarser scale."""
    if len(values) == 3:
        return values[0], _NO_CENTROIDS, soft_and_bone(values[1])
    return values[0], values[1:4], np.stack(list(values[4:]), axis=-1)


def _outflow_of(tile: Tile, patch: Patch, cm: Array, mean_range: float) -> Array:
    activity, density = patch.read()
    stopping = electrons.stopping_density(soft_and_bone(density))
    return electrons.net_outflow(activity, stopping, cm, mean_range)[None, *tile.inner]


def _rates(activity: Voxels, preference: Voxels | None) -> Array:
    """Histories for each unit of activity and of its root. Half go by the root, for the sake of weak sources."""
    sums = np.zeros(2)
    for slices in activity.piece_slices():
        values = activity.read_frame(0, slices)
        weights = 1 if preference is None else preference.read_frame(0, slices)
        sums += (values * weights).sum(dtype=float), (np.sqrt(values) * weights).sum(dtype=float)
    return _HISTORIES / 2 / np.where(sums > 0, sums, np.inf)


def _electron_reach(source: Source, scale: Scale) -> float:
    """In cm. The margin that the photons need anyway lets electrons cross that much air."""
    affordable = max(_WIDEST_MARGIN * scale.cm.min(), source.longest_range / _DENSE_LUNG)
    return float(max(min(source.longest_range / _THIN_LUNG, affordable), scale.window[-1]))
