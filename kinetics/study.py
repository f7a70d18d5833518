"""What all curves of a PET study share, and the base of the models that are prepared from it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from tracermap.kinetics.core.contract import Model
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.typical import brightest, means_by_area
from tracermap.kinetics.inputs.function import InputFunction, InputKind
from tracermap.kinetics.inputs.vascular import shows_bolus

Key = TypeVar("Key", bound=Hashable)
Design = TypeVar("Design")
_MOST_TIMINGS = 48


@dataclass(frozen=True)
class PetStudy:
    """What a PET model is prepared from.

    The scanner measures (1 − `blood_volume`)·tissue + `blood_volume`·whole blood.

    Parameters
    ----------
    sample : sequence of Curves
        A table's curves, or patches from all over an image.
    input : InputFunction
        The input as it arrives in the tissue, that is with any delay applied.
    blood_volume : float
        The share of blood in the study's mean curve.
    delay : float
        The minutes by which `input` has been delayed, which are those of the study's mean curve.
    estimated : frozenset of {"delay", "blood_volume"}
        Those of the two that were left to the data, so that a model may find them for each curve.
    tracer : str
        The tracer's name, where the scan states it.
    """

    sample: Sequence[Curves[Frames]]
    input: InputFunction
    blood_volume: float = 0.0
    delay: float = 0.0
    estimated: frozenset[str] = frozenset()
    tracer: str = ""

    @property
    def measured(self) -> InputFunction:
        """The input before its delay."""
        return self.input.delayed(-self.delay)

    def own_delay(self, frames: Frames) -> bool:
        """Say whether each curve may have a delay of its own.

        Parameters
        ----------
        frames : Frames
            The curves' frames.

        Returns
        -------
        bool
            False if the delay was given, or the frames missed the bolus.
        """
        return "delay" in self.estimated and shows_bolus(frames)

    def own_volume(self, frames: Frames) -> bool:
        """Say whether each curve may have a blood volume of its own.

        Parameters
        ----------
        frames : Frames
            The curves' frames.

        Returns
        -------
        bool
            False if the blood volume was given, or the frames missed the bolus.
        """
        return "blood_volume" in self.estimated and shows_bolus(frames)

    @cached_property
    def typical(self) -> Curves[Frames]:
        """A few curves of little noise that span the study: a small table's own, or means of like curves."""
        return means_by_area(brightest(self.sample))

    def level(self, frames: Frames) -> Array:
        """Interpolate the study's mean curve, which sets the frames' noise.

        Parameters
        ----------
        frames : Frames
            Where to evaluate it.

        Returns
        -------
        ndarray, shape (frames,)
            The mean activity.
        """
        return np.asarray(np.interp(frames.mid, self.typical.timing.mid, self.typical.values.mean(axis=1)))

    def tissue(self, curves: Curves[Frames]) -> Array:
        """Remove the blood from measured curves.

        Parameters
        ----------
        curves : Curves
            What the scanner measured.

        Returns
        -------
        ndarray, shape (frames, curves)
            The activity of the tissue alone.
        """
        if not self.blood_volume:
            return curves.values
        kind = curves.values.dtype
        scale = kind.type(1 / (1 - self.blood_volume))
        return np.asarray((curves.values - self._vascular(curves.timing).astype(kind)) * scale)

    def with_blood(self, tissue: Array, frames: Frames) -> Array:
        """Add the blood to a model's curves.

        Parameters
        ----------
        tissue : ndarray, shape (frames, curves)
            The activity of the tissue alone.
        frames : Frames
            Its frames.

        Returns
        -------
        ndarray, shape (frames, curves)
            What the scanner would measure.
        """
        return tissue * (1 - self.blood_volume) + self._vascular(frames)

    @cached_property
    def _vascular(self) -> "PerTiming[Frames, Array]":
        return PerTiming(lambda frames: self.blood_volume * self.input.whole_blood.means(frames)[:, None])

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers on a cluster need what was derived from the sample, not the sample.
        return PetStudy, ([self.typical], self.input, self.blood_volume, self.delay, self.estimated, self.tracer)


class PerTiming(Generic[Key, Design]):
    """A function of the frames whose results are kept, because most images have only one timing."""

    def __init__(self, build: Callable[[Key], Design]) -> None:
        self._build, self._kept = build, dict[Key, Design]()

    def __call__(self, frames: Key) -> Design:
        if (design := self._kept.get(frames)) is None:
            if len(self._kept) > _MOST_TIMINGS:
                self._kept.clear()
            design = self._kept[frames] = self._build(frames)
        return design


class PetModel(Model[Frames]):
    """The base of every PET model. A subclass sets the attributes below, and writes `fit` and `predict`.

    Parameters
    ----------
    study : PetStudy
        What all curves share. A subclass takes a keyword for each of its `options` after it.

    Attributes
    ----------
    title : str
        The model's name in a report.
    summary : str
        One sentence for the report's methods paragraph.
    citation : str
        The source of the method.
    bids_name : str
        The model's label in the names of BIDS files. It defaults to the name of the class.
    outputs : tuple of Quantity
        What `fit` returns, the main quantity first. Each becomes a map and a column.
    options : tuple of ModelOption
        The options that users can give the model.
    inputs : tuple of InputKind
        The inputs that it can work from, the preferred one first.
    settings : dict of str to Setting
        What the model uses for the whole study, for the run's record.
    warnings : tuple of str
        What the user should know about this study.
    corrects_blood : bool
        Whether delay and blood volume are estimated by default. The graphical methods run as published, without.
    integrates_input : bool
        Whether the model needs its input from the time of injection on.
    straight_aif : bool
        Whether a finished input is joined by straight lines, so that results compare with other software's.
    graphical : bool
        Whether `predict` reads the measured curve, and so holds only at the measured frames.
    """

    bids_name: ClassVar[str]
    inputs: ClassVar[tuple[InputKind, ...]] = (InputKind.PLASMA, InputKind.REFERENCE)
    corrects_blood: ClassVar[bool] = False
    integrates_input: ClassVar[bool] = True
    straight_aif: ClassVar[bool] = False
    graphical: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.bids_name = vars(cls).get("bids_name", cls.__name__)

    def __init__(self, study: PetStudy) -> None:
        if study.input.kind not in self.inputs:
            raise ModelError(f"{self.title} works from {' or '.join(k.value for k in self.inputs)}. Give that input.")
        if self.integrates_input:
            study.input.require_whole_course()
        self.study = study

    @cached_property
    def parameter_count(self) -> float:
        """How many are fitted to each curve, for `aic`: by default the estimates, and a graphical plot's intercept."""
        estimates = sum(not quantity.name.endswith("_sd") for quantity in self.outputs)
        return estimates + (self.graphical and self.integrates_input)

    def refit(self, curves: Curves[Frames], copies: Array) -> Mapping[str, Array]:
        """Fit noisy copies of curves, for their deviations. A model may share work between a curve's copies.

        Parameters
        ----------
        curves : Curves
            The originals.
        copies : ndarray, shape (frames, copies × curves)
            The first copy of every curve, then the second, and so on.

        Returns
        -------
        dict of str to ndarray
            The values that `fit` would give the copies.
        """
        return self.fit(curves.with_values(copies)).values
