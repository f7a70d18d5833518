"""The delay and blood volume of voxels, from curves pooled with like neighbours and from what is usual in the study."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.mixture import ReducedCurves
from tracermap.kinetics.core.neighbourhood import Basis, Neighbourhood
from tracermap.kinetics.core.rate_table import RATES
from tracermap.kinetics.study import PerTiming, PetStudy
from tracermap.kinetics.vessels.arrival import Arrival, Expected, Terms, fit_arrival
from tracermap.kinetics.vessels.delays import STEP, DelayTable

_EARLIEST, _LATEST = -24 / 60, 32 / 60
"""Against the study's delay: the lungs come before the aorta, and the legs long after it."""
_DELAY_WIDTH = 1.5 / 60
_UNUSUAL_DELAYS = 0.03
_LEARNING_STEPS, _SAMPLE_SIZE = 3, 3000
_VOLUME_SD = 0.012
_MODEL_ERROR = 0.003
"""Along each coordinate, as a share of the curve."""
_REACH, _RATE_COUNT = 3, 16
_EXAMPLE_DELAYS = np.array([-12, -6, -3, 0, 0, 0, 3, 6, 12, 20]) / 60
_EXAMPLE_RATES = (RATES > 0.002) & (RATES < 1.5)


def basis_with_blood(study: PetStudy, tables: PerTiming[Frames, DelayTable], frames: Frames) -> Basis:
    """Coordinates that hold the voxels of any organ."""
    some = tables(frames).at(study.delay + _EXAMPLE_DELAYS)
    examples = np.hstack([*some.convolved[..., _EXAMPLE_RATES][..., ::2], some.blood.T, some.blood.T])
    return Basis.spanning(examples, study.level(frames), frames)


@dataclass(frozen=True)
class VoxelVessels:
    study: PetStudy
    neighbourhood: Neighbourhood
    tables: PerTiming[Frames, DelayTable]
    """In frames."""
    trapped: bool
    learned: Array | None = None
    """How common each of the tables' delays is in the study."""

    def learn(self, timings: list[Frames], pooled: list[ReducedCurves]) -> Self:
        """The same, having learned which delays are common from these pooled curves."""
        stride = 1 + sum(map(len, pooled)) // _SAMPLE_SIZE
        sample = [
            (frames, curves.select(slice(None, None, stride)))
            for frames, curves in zip(timings, pooled, strict=True)
            if self.study.own_delay(frames)
        ]
        vessels = self
        for _ in range(_LEARNING_STEPS if sample else 0):
            found = np.concatenate([vessels.arrival(frames, curves).delay for frames, curves in sample])
            learned = _density(self.tables(sample[0][0]).delays, found)
            vessels = type(self)(self.study, self.neighbourhood, self.tables, self.trapped, learned)
        return vessels

    def table(self, frames: Frames) -> DelayTable:
        """In the neighbourhood's coordinates."""
        return self._reduced(frames)[0]

    def without_blood(self, frames: Frames, curves: ReducedCurves, arrival: Arrival) -> ReducedCurves:
        table = self.table(frames)
        blood = np.array([np.interp(arrival.delay, table.delays, row) for row in table.blood.T], np.float32)
        return ReducedCurves(curves.coordinates - arrival.volume.astype(np.float32) * blood, curves.variance)

    def arrival(self, frames: Frames, pooled: ReducedCurves) -> Arrival:
        terms, study = self._reduced(frames)[1], self.study
        volume_sd = _VOLUME_SD if study.own_volume(frames) else 0.0
        expected = Expected(self._delay_weights(terms.delays), study.blood_volume, volume_sd)
        noise = pooled.variance + (_MODEL_ERROR * pooled.size) ** 2
        return fit_arrival(terms, pooled.coordinates, np.ones((len(pooled.coordinates), 1)), noise, expected, _REACH)

    @cached_property
    def _reduced(self) -> PerTiming[Frames, tuple[DelayTable, Terms]]:
        return PerTiming(self._reduce)

    def _reduce(self, frames: Frames) -> tuple[DelayTable, Terms]:
        table = self.tables(frames).in_coordinates(self.neighbourhood.basis(frames).signal)
        return table, Terms.of(table, _RATE_COUNT, trapped=self.trapped)

    def _delay_weights(self, delays: Array) -> Array:
        if len(delays) == 1:
            return np.ones(1)
        possible = (delays >= self.study.delay + _EARLIEST) & (delays <= self.study.delay + _LATEST)
        if self.learned is None:
            return np.asarray((_density(delays, np.array([self.study.delay])) + 1 / possible.sum()) * possible)
        return np.asarray((self.learned + _UNUSUAL_DELAYS / possible.sum()) * possible)


def _density(delays: Array, found: Array) -> Array:
    counts = np.histogram(found, np.r_[delays, delays[-1] + STEP] - STEP / 2)[0]
    density = np.exp(-0.5 * ((delays[:, None] - delays) / _DELAY_WIDTH) ** 2) @ counts
    return np.asarray(density / (density.sum() + 1e-300))
