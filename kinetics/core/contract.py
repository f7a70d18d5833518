"""What every model, PET or therapy, takes and returns. `tests/kinetics/test_contract.py` holds the PET ones to it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves, Timing, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.options import ModelOption
from tracermap.kinetics.core.status import Status


@dataclass(frozen=True)
class Quantity:
    """Something that a model estimates.

    Parameters
    ----------
    name : str
        The name of its map and its column, such as ``"dv"``.
    units : str
        Its units, or ``"1"`` for a ratio.
    title : str
        What a report calls it.
    """

    name: str
    units: str
    title: str

    @property
    def sd(self) -> "Quantity":
        """The quantity that is this one's standard deviation."""
        return Quantity(f"{self.name}_sd", self.units, f"Standard deviation of {self.title}")


@dataclass(frozen=True)
class Setting:
    """A value that a model uses for the whole study, for the run's record.

    Parameters
    ----------
    value : float or str
        The value, whether it was given or estimated.
    units : str
        Its units, such as ``"min"``.
    title : str
        What a report calls it. A setting without a title is left out of the methods text.
    origin : {"estimated", "read"}
        Where the value came from, unless the user gave it.
    """

    value: float | str
    units: str = ""
    title: str = ""
    origin: str = "estimated"


@dataclass(frozen=True)
class Fit:
    """A model's estimates for some curves.

    Parameters
    ----------
    values : dict of str to ndarray, shape (curves,)
        Each of the model's outputs by name. NaN stands where a curve has no value.
    status : ndarray of uint8, shape (curves,)
        Each curve's `Status`.
    parameters : dict of str to ndarray
        Whatever else the model needs to predict the curves. These are not reported.
    """

    values: Mapping[str, Array]
    status: Array
    parameters: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Mapping[str, Array], **parameters: Array) -> Self:
        """Make a fit in which every curve has the status "fitted".

        Parameters
        ----------
        values : dict of str to ndarray, shape (curves,)
            Each of the model's outputs by name.
        **parameters : ndarray
            Whatever else the model needs to predict the curves.

        Returns
        -------
        Fit
            The fit.
        """
        return cls(values, np.zeros(len(next(iter(values.values()))), np.uint8), parameters)

    def with_values(self, values: Mapping[str, Array]) -> Self:
        """Add values, or replace those of the same names.

        Parameters
        ----------
        values : dict of str to ndarray, shape (curves,)
            The new values.

        Returns
        -------
        Fit
            A copy that holds them.
        """
        return replace(self, values={**self.values, **values})

    def flag(self, where: Array, status: Status, keep: Collection[str] = ()) -> Self:
        """Give some curves a status.

        A status without a value makes the curves' values NaN, and the first such reason stands.

        Parameters
        ----------
        where : ndarray of bool, shape (curves,)
            The curves that get the status.
        status : Status
            The status.
        keep : collection of str
            The values that stand all the same, such as K1 where DV is not determined.

        Returns
        -------
        Fit
            A copy with the status set.
        """
        chosen = np.flatnonzero(where)
        now = self.status[chosen]
        chosen = chosen[(now == Status.FITTED) | ((now >= Status.RATE_AT_BOUND) & (not status.has_value))]
        if not len(chosen):
            return self
        lost = (
            {} if status.has_value else {n: _filled(v, chosen, np.nan) for n, v in self.values.items() if n not in keep}
        )
        return replace(self, values={**self.values, **lost}, status=_filled(self.status, chosen, status))

    def require_positive(self, name: str) -> Self:
        """Mark the curves in which a value is not positive and finite as having no physical fit.

        Parameters
        ----------
        name : str
            The value to check.

        Returns
        -------
        Fit
            A copy with the status set.
        """
        value = self.values[name]
        return self.flag(~((value > 0) & (value < np.inf)), Status.NOT_PHYSICAL)


def _filled(array: Array, chosen: Array, value: float) -> Array:
    result = array.copy()
    result[chosen] = value
    return result


class Model(ABC, Generic[Timing]):
    """Prepared once from what all curves of a study share, and then applied to any number of them."""

    title: ClassVar[str]
    summary: str
    """One sentence for the report's methods paragraph. A prepared model may narrow it to what it does."""
    citation: ClassVar[str] = ""
    options: ClassVar[tuple[ModelOption, ...]] = ()
    """The keywords that the constructor takes after the study."""

    outputs: tuple[Quantity, ...]
    """What `fit` returns for voxels, the main quantity first. Regions may get more."""
    settings: Mapping[str, Setting] = {}
    warnings: tuple[str, ...] = ()
    halo: int = 0
    """How many slices of neighbours `fit_voxels` wants on each side."""

    @abstractmethod
    def fit(self, curves: Curves[Timing]) -> Fit:
        """Fit the curves of regions, or of a table.

        Parameters
        ----------
        curves : Curves
            The measured curves, which must not be changed.

        Returns
        -------
        Fit
            A value of each output and a status for each curve.
        """

    def fit_voxels(self, voxels: VoxelCurves[Timing]) -> Fit:
        """Fit the curves of a piece of an image. By default each voxel is fitted as a region would be.

        Parameters
        ----------
        voxels : VoxelCurves
            The measured curves, with `layout` to say where they lie.

        Returns
        -------
        Fit
            Values for the voxels of the layout's core.
        """
        return self.fit(voxels)

    def predict(self, fit: Fit, curves: Curves[Timing]) -> Array:
        """Compute the curves that the model expects to be measured.

        Parameters
        ----------
        fit : Fit
            What `fit` returned.
        curves : Curves
            Their timing says when to predict. Only a graphical method reads their values, which are its regressors.

        Returns
        -------
        ndarray, shape (times, curves)
            NaN at times that the model does not describe, which by default are all.
        """
        return np.full((len(curves.values), len(fit.status)), np.nan)


def option_values(model: type[Model[Any]], given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for a model's constructor: what was given, and the defaults of the rest."""
    defaults = {option.name: option.default for option in model.options}
    if unknown := given.keys() - defaults.keys():
        raise ModelError(f"{model.title} has no option {min(unknown)}. It has: {', '.join(defaults) or 'none'}.")
    return defaults | dict(given)
