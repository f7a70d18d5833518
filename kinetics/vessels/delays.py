"""What a tissue can be made of, tabulated for every delay with which blood may reach it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.rate_table import RATES
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.vascular import LONGEST_DELAY

STEP = 1 / 60


@dataclass(frozen=True)
class DelayTable:
    """Frame means, with the delay as the first axis and the frame as the second."""

    delays: Array
    """In minutes, `STEP` apart. There is only one where the delay is fixed."""
    convolved: Array
    """exp(−αt) ⊗ Cp, with `RATES` along a third axis."""
    integral: Array
    """∫Cp, which is the same for α = 0."""
    blood: Array

    @classmethod
    def of(cls, measured: InputFunction, frames: Frames, fixed_delay: float | None) -> Self:
        steps = round(LONGEST_DELAY / STEP)
        delays = STEP * np.arange(-steps, steps + 1) if fixed_delay is None else np.array([fixed_delay])
        # A later input is the same as earlier frames.
        earlier = Frames((frames.start - delays[:, None]).ravel(), (frames.end - delays[:, None]).ravel())
        shape = (len(delays), len(frames))
        return cls(
            delays,
            measured.curve.convolved(RATES, earlier).reshape(*shape, -1),
            measured.curve.integral_means(earlier).reshape(shape),
            measured.whole_blood.means(earlier).reshape(shape),
        )

    def at(self, delays: Array) -> Self:
        """The table for these delays, which may lie between its own."""
        position = np.clip(np.nan_to_num(delays - self.delays[0]) / STEP, 0, len(self.delays) - 1)
        before = position.astype(int)
        after, share = np.minimum(before + 1, len(self.delays) - 1), position - before

        def blended(values: Array) -> Array:
            weight = share.reshape(-1, *[1] * (values.ndim - 1))
            return np.asarray(values[before] * (1 - weight) + values[after] * weight)

        return type(self)(delays, blended(self.convolved), blended(self.integral), blended(self.blood))

    def in_coordinates(self, matrix: Array) -> Self:
        """`matrix` is (coordinates, frames)."""
        return type(self)(self.delays, matrix @ self.convolved, self.integral @ matrix.T, self.blood @ matrix.T)
