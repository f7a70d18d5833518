"""A dose map by transport, with as many histories as its noise calls for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.dose.slabs import greatest, slabs_of, total
from tracermap.pipelines.dose.transport import Effort, Transport
from tracermap.pipelines.engine.scheduler import Engine

DEFAULT_NOISE = 0.02
_BATCHES, _PILOT_BATCHES = 8, 2
_HOT, _WARM, _NEGLIGIBLE = 0.1, 0.01, 5e-4
"""Shares of the greatest dose. No time is spent on a negligible one, such as that from Y-90's bremsstrahlung."""
_IRRADIATED = 0.1
"""Of the hot voxels' mean dose from photons. Voxels with as much surround them, as do the warm ones."""
_ALLOWED = np.array([[1.0], [2.5]])
"""Times the wanted noise, in the hot voxels and in those around them."""
_PERCENTILE, _HEADROOM = 0.95, 0.8
"""Electrons and photons each keep this percentile of their voxels within this share of the noise allowed, as the
short run tells it. Its two batches overstate the percentile by about a third."""
_MOST_UNREACHED = 3
_MOST_EFFORT, _MOST_STRICTNESS = 12, 100
"""The greatest effort at the default noise, and how many times that a lower noise may take."""
_NOISE_BINS = np.concatenate([[0], np.geomspace(1e-4, 10, 300), [np.inf]])


@dataclass(frozen=True)
class Sampled:
    dose: Voxels
    photons: Voxels
    """The part of the dose that photons bring."""
    variance: Voxels
    photon_variance: Voxels
    region_noise: Array
    """The standard deviation of each region's summed dose."""

    def noise(self) -> Array:
        """In the hot voxels and around them, the `_PERCENTILE` of the relative noise: of all, electrons and photons."""
        top, counts = greatest(self.dose), np.zeros((2, 3, len(_NOISE_BINS) - 1))
        in_hot = total(lambda dose, photons: photons[dose > _HOT * top], self.dose, self.photons)
        mean_in_hot = in_hot / (total(lambda dose: dose > _HOT * top, self.dose) or 1)
        irradiated = max(_IRRADIATED * mean_in_hot, _NEGLIGIBLE * top)
        for dose, photons, *variances in slabs_of(self.dose, self.photons, self.variance, self.photon_variance):
            hot = dose > _HOT * top
            for band, chosen in zip(counts, (hot, ~hot & ((dose > _WARM * top) | (photons > irradiated))), strict=True):
                both, of_photons = (each[chosen] for each in variances)
                for row, part in zip(band, (both, np.maximum(both - of_photons, 0), of_photons), strict=True):
                    row += np.histogram(np.sqrt(part) / dose[chosen], _NOISE_BINS)[0]
        # The many voxels that no electron reaches would otherwise hide the few that they do.
        counts[:, 1, 0] = np.minimum(counts[:, 1, 0], _MOST_UNREACHED * counts[:, 1, 1:].sum(axis=-1))
        cumulative = np.cumsum(counts, axis=-1)
        return np.asarray(_NOISE_BINS[np.argmax(cumulative >= _PERCENTILE * cumulative[..., -1:], axis=-1)])


def to_noise(
    transport: Transport, wanted: float, seed: tuple[int, ...], regions: Sequence[Region], engine: Engine
) -> tuple[Sampled, float]:
    """A short run shows how many histories are needed. Also gives the noise of the hot voxels."""
    least, strictness = transport.least_effort, min(max(DEFAULT_NOISE / wanted, 1) ** 2, _MOST_STRICTNESS)
    noise = _sample(transport, Effort(least, least, 1), _PILOT_BATCHES, (*seed, 0), [], engine).noise()
    more = _PILOT_BATCHES / _BATCHES * ((noise[:, 1:] / (_HEADROOM * wanted * _ALLOWED)) ** 2).max(axis=0)
    piloted = np.array([least, least, 1])
    effort = Effort(*np.maximum(np.minimum(piloted * more[[0, 1, 1]], _MOST_EFFORT * strictness), piloted).tolist())
    sampled = _sample(transport, effort, _BATCHES, (*seed, 1), regions, engine)
    return sampled, float(sampled.noise()[0, 0])


def _sample(
    transport: Transport, effort: Effort, count: int, seed: tuple[int, ...], regions: Sequence[Region], engine: Engine
) -> Sampled:
    """The mean of independent batches, and its variance from their scatter."""
    stores = [engine.store((1, *transport.shape)) for _ in range(4)]
    sums = np.zeros((count, len(regions)))
    for first, batch, values in transport.batches(count, effort, seed):
        if batch == 0:
            mean, squares = np.zeros_like(values), np.zeros_like(values)
        sums[batch] += [region.values(values[0], first).sum(dtype=float) for region in regions]
        values = values - mean
        mean += values / np.float32(batch + 1)
        squares += values * values * np.float32(batch / (batch + 1))
        if batch == count - 1:
            for store, plane in zip(stores, (*np.maximum(mean, 0), *squares / (count * batch)), strict=True):
                store.write(0, first, plane)
    dose, photons, variance, photon_variance = stores
    return Sampled(dose, photons, variance, photon_variance, sums.std(axis=0, ddof=1) / np.sqrt(count))


def roughly(transport: Transport, seed: tuple[int, ...], engine: Engine) -> Voxels:
    """One batch, which is enough for regions' means and for spreading an uncertainty."""
    store, effort = engine.store((1, *transport.shape)), transport.least_effort
    for first, _, values in transport.batches(1, Effort(effort, effort, 1), seed):
        store.write(0, first, values[0])
    return store
