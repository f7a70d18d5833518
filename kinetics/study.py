"""What all curves of a PET study share, and the base of the models that are prepared from it."""

from collections.abc import Callable, Sequence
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

Design = TypeVar("Design")
_MOST_TIMINGS = 16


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
        The share of blood in the tissue.
    """

    sample: Sequence[Curves[Frames]]
    input: InputFunction
    blood_volume: float = 0.0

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
    def _vascular(self) -> "PerTiming[Array]":
        return PerTiming(lambda frames: self.blood_volume * self.input.whole_blood.means(frames)[:, None])

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers on a cluster need what was derived from the sample, not the sample.
        return PetStudy, ([self.typical], self.input, self.blood_volume)


class PerTiming(Generic[Design]):
    """A function of the frames whose results are kept, because most images have only one timing."""

    def __init__(self, build: Callable[[Frames], Design]) -> None:
        self._build, self._kept = build, dict[Frames, Design]()

    def __call__(self, frames: Frames) -> Design:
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
