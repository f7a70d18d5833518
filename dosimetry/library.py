"""Fitting therapy curves that are already in memory."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tracermap.dosimetry.registry import THERAPY_MODELS
from tracermap.dosimetry.time_activity import agents
from tracermap.dosimetry.time_activity.regional import fit_regions
from tracermap.dosimetry.time_activity.study import Arrays, Kind, Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics.core.contract import Fit, option_values
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError

_TRAINED: dict[str, Arrays] = {}


@dataclass(frozen=True)
class TherapyFit:
    """What `fit` returns.

    Parameters
    ----------
    model : TherapyModel
        The prepared model.
    curves : Curves
        The readings that were fitted, in the order of time.
    fit : Fit
        The model's own account of the fit.
    """

    model: TherapyModel
    curves: Curves[Schedule]
    fit: Fit

    @property
    def values(self) -> Mapping[str, Array]:
        """Each estimate by name, with a value for each curve. ``"tiac"`` is in the readings' units times hours."""
        return self.fit.values

    @property
    def status(self) -> Array:
        """Each curve's `Status`."""
        return self.fit.status

    def predict(self, hours: ArrayLike) -> Array:
        """Compute the fitted curves.

        Parameters
        ----------
        hours : array_like, shape (times,)
            Hours from injection.

        Returns
        -------
        ndarray, shape (times, curves)
            The activity present. It is NaN for a method that integrates without a curve.
        """
        schedule = Schedule(np.atleast_1d(np.asarray(hours, float)), self.curves.timing.kind)
        return self.model.predict(self.fit, Curves(np.full((len(schedule.hours), self.curves.count), np.nan), schedule))


def fit(
    activity: ArrayLike,
    hours: ArrayLike,
    half_life_h: float,
    method: str | type[TherapyModel] = "ml",
    *,
    kind: Kind | str = Kind.ORGAN,
    prior: str | Mapping[str, Any] | None = None,
    agent: str | None = None,
    **options: Any,
) -> TherapyFit:
    """Integrate time-activity curves from injection on.

    Parameters
    ----------
    activity : array_like, shape (readings,) or (readings, curves)
        The activity present at each reading, not corrected for decay. An organ's may have any unit, and the whole
        body's is a fraction of the injected activity.
    hours : array_like, shape (readings,)
        The time of each reading since injection.
    half_life_h : float
        The nuclide's physical half-life in hours.
    method : str or subclass of TherapyModel
        Any method of ``tracermap tia``, or a model of your own.
    kind : {"organ", "whole-body", "relative", "blood"}
        What the curves are of.
    prior : str or dict, optional
        The curves that ``"ml"`` expects: a nuclide such as ``"Lu-177"``, to weigh all its agents, or the content of a
        prior's file. The default is ``"broad"``, or the agent's prior.
    agent : str, optional
        Such as ``"dotatate"``, ``"nai"`` or ``"Pluvicto"``. It is checked against a nuclide that `prior` names.
    **options
        The method's options, such as ``unweighted=True``.

    Returns
    -------
    TherapyFit
        The integrals with their standard deviations, a status for each curve, and the fitted curves.

    Raises
    ------
    ModelError
        If the readings cannot support the method.
    """
    model_class: type[TherapyModel] = THERAPY_MODELS.load(method) if isinstance(method, str) else method
    times, values = np.atleast_1d(np.asarray(hours, float)), np.atleast_1d(np.asarray(activity, float))
    if times.ndim != 1 or values.ndim > 2 or len(values) != len(times) or not np.isfinite(values).all():
        raise ModelError(f"the curves need a finite value at each of the {len(times)} times, along their first axis.")
    if not (values.size and np.all((times >= 0) & (times < np.inf)) and 0 < half_life_h < np.inf):
        raise ModelError("there must be readings, none before the injection, and a positive half-life. Check them.")
    order = np.argsort(times, kind="stable")
    curves = Curves(values.reshape(len(times), -1)[order], Schedule(times[order], Kind(kind)))
    priors = agents.priors_from(_prior_settings(prior, agent))
    study = TherapyStudy([curves], np.log(2) / half_life_h, priors, _remembered)
    with np.errstate(all="ignore"):  # a curve that fails gets a status, not a warning
        model = model_class(study, **option_values(model_class, options))
        return TherapyFit(model, curves, fit_regions(model, curves))


def _prior_settings(prior: str | Mapping[str, Any] | None, agent: str | None) -> agents.PriorSettings:
    if isinstance(prior, Mapping):
        if agent is not None:
            raise ModelError("an agent stands for a built-in prior. Give either an agent or a prior of your own.")
        return {"organ": prior, "whole-body": prior}
    nuclide = None if prior in (None, "broad") else agents.nuclide_named(str(prior))
    if prior not in (None, "broad") and nuclide is None:
        raise ModelError(
            f"there is no built-in prior {prior!r}. Use broad or a nuclide such as Lu-177, or name an agent."
        )
    return agents.built_in_settings(agents.agent_shares(agents.agent_given(agent or agents.UNKNOWN), nuclide))


def _remembered(recipe: dict[str, Any], train: Callable[[], Arrays]) -> Arrays:
    """Training is seeded, so its result serves every later call of this process."""
    if (key := json.dumps(recipe, sort_keys=True)) not in _TRAINED:
        _TRAINED[key] = train()
    return _TRAINED[key]
