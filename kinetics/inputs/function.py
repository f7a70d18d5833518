"""The one type of input function that every PET model takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Self

from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import DV, DVR
from tracermap.kinetics.inputs.curve import Curve
from tracermap.kinetics.inputs.parent_fraction import ParentFraction
from tracermap.kinetics.inputs.recording import Samples


class InputKind(Enum):
    """What drives the tissue in a model's equations.

    `PLASMA` is parent tracer in arterial plasma, and `REFERENCE` is a region without specific binding.
    """

    PLASMA = "blood"
    REFERENCE = "reference"

    @property
    def distribution_volume(self) -> Quantity:
        """What the tissue's ratio to such an input is at equilibrium: DV, or DVR."""
        return DV if self is InputKind.PLASMA else DVR


@dataclass(frozen=True)
class InputFunction:
    """The curve that drives the tissue. `arterial_input` and `reference_input` build one.

    Parameters
    ----------
    kind : InputKind
        Whether the curve is of plasma or of a reference region.
    curve : Curve
        The input, decay-corrected and in the units of the tissue curves.
    whole_blood : Curve
        What the blood in the tissue holds. It is zero where that is not known.
    samples : dict of str to tuple of ndarray
        The times and values of the blood samples that the curves were built from, before any delay.
    parent_fraction : ParentFraction, optional
        The model that corrected the plasma for metabolites.
    frame_means : Curves, optional
        The measured curve, where the input was read from the scan itself.
    notes, warnings : tuple of str
        Sentences on how the input was built, and on what needs attention.
    relative_sd : dict of str to float
        The relative standard deviation that the noise of the blood samples gives to ``"dv"``, ``"k1"`` and ``"ki"``.
    """

    kind: InputKind
    curve: Curve
    whole_blood: Curve
    samples: Mapping[str, Samples] = field(default_factory=dict)
    parent_fraction: ParentFraction | None = None
    frame_means: Curves[Frames] | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    relative_sd: Mapping[str, float] = field(default_factory=dict)

    def delayed(self, minutes: float) -> Self:
        """Shift the input in time.

        Parameters
        ----------
        minutes : float
            How much later it reaches the tissue than the place where it was measured.

        Returns
        -------
        InputFunction
            The input as the tissue sees it.
        """
        return replace(self, curve=self.curve.delayed(minutes), whole_blood=self.whole_blood.delayed(minutes))

    @property
    def scanned(self) -> Curves[Frames]:
        """The frames and frame means of an input that was read from the scan. Any other raises a `ModelError`."""
        if self.frame_means is None:
            raise ModelError("this method needs an input that was read from the scan. Give a reference region.")
        return self.frame_means

    def require_whole_course(self) -> None:
        """Raise a `ModelError` unless the input is known from the injection on, as its integrals need."""
        if self.frame_means is not None:
            self.frame_means.timing.require(4)
            self.frame_means.timing.require_early_start()
