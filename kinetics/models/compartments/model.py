"""The one- and two-tissue models, with each curve's own delay and blood volume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from tracermap.kinetics.core.contract import Fit, Quantity
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves, voxel_patches
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.neighbourhood import Neighbourhood
from tracermap.kinetics.core.options import FIX
from tracermap.kinetics.core.quantities import BLOOD_VOLUME, DELAY, DV, K1, K2, KI
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.compartments.fixed import FixedRates, mixing, modes
from tracermap.kinetics.models.compartments.free import FreeRates, RateConstants
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy
from tracermap.kinetics.vessels.arrival import VESSEL, reported
from tracermap.kinetics.vessels.delays import STEP, DelayTable
from tracermap.kinetics.vessels.regions import RegionVessels, later
from tracermap.kinetics.vessels.voxels import VoxelVessels, basis_with_blood

K3, K4 = Quantity("k3", "1/min", "k3"), Quantity("k4", "1/min", "k4")
_VOLUME_SD, _DELAY_SD = 0.01, 2 / 60
"""How far the model may move a region from what its bolus alone says, beyond the doubt in that."""
_STEPS = 3
_FEWEST_FOR_VESSELS = 7


@dataclass(frozen=True)
class _Design:
    """One region's least squares, in which small changes of delay and blood volume count as noise."""

    delay: float
    volume: float
    blood: Array
    whiten: Array
    bases: Array


class OneTissue(PetModel):
    title = "One-tissue compartment model"
    summary = "The one-tissue compartment model was fitted to all frames by weighted least squares."
    citation = "Gunn RN, Gunn SR, Cunningham VJ. J Cereb Blood Flow Metab 2001;21:635-652."
    bids_name = "1TCM"
    inputs = (InputKind.PLASMA,)
    options = (FIX,)
    corrects_blood = True
    constants: ClassVar[tuple[Quantity, ...]] = (K1, K2)

    def __init__(
        self, study: PetStudy, *, fix: Mapping[str, float] | Sequence[tuple[str, float]] | None = None
    ) -> None:
        super().__init__(study)
        fixed, tissues = self._checked(fix or {}), len(self.constants) // 2
        self._rates = FixedRates(tissues, fixed) if fixed else FreeRates(tissues)
        traps = fixed.get("k4") == 0 and fixed.get("k3") != 0
        macro = (KI,) if traps else (DV, KI)[:tissues]
        self.outputs = (macro[0], *self.constants, *macro[1:], BLOOD_VOLUME, DELAY)
        self.parameter_count = len(self.constants) - len(fixed) + len(study.estimated)
        self._regions, self._voxels = RegionVessels(study), None
        if (patches := voxel_patches(study.sample)) and len(study.typical.timing) >= _FEWEST_FOR_VESSELS:
            basis = PerTiming(partial(basis_with_blood, study, self._regions.tables))
            neighbourhood, pooled = Neighbourhood.of(patches, basis)
            vessels = VoxelVessels(study, neighbourhood, self._regions.tables, traps)
            self._voxels, self.halo = vessels.learn([patch.timing for patch in patches], pooled), neighbourhood.reach

    def fit(self, curves: Curves[Frames]) -> Fit:
        return self._fit_copies(curves, curves.values)

    def refit(self, curves: Curves[Frames], copies: Array) -> Mapping[str, Array]:
        return self._fit_copies(curves, copies).values

    def fit_voxels(self, voxels: VoxelCurves[Frames]) -> Fit:
        """Delay and blood volume are those of the voxel's like neighbours. The rate constants are its own."""
        frames, vessels = voxels.timing, self._voxels
        if vessels is None:
            return self._fit_alike(voxels)
        own, pooled = vessels.neighbourhood.reduce(voxels)
        arrival = vessels.arrival(frames, pooled)
        tissue = vessels.without_blood(frames, own, arrival).coordinates / _share(arrival.volume)
        steps, found = np.rint(np.nan_to_num(arrival.delay - self.study.delay) / STEP), np.empty((6, len(own)))
        for step in np.unique(steps):
            table = vessels.table(frames).at(np.array([self.study.delay + step * STEP]))
            rates = self._rates.solve(self._bases(table), tissue[:, steps == step], len(frames))
            found[:, steps == step] = list(vars(rates).values())
        return self._estimates(RateConstants(*found), arrival.volume, arrival.delay, frames)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        volume, table = fit.parameters["volume"], self._regions.tables(curves.timing).at(fit.parameters["delay"])
        return np.asarray(_share(volume) * _tissue(table, fit.parameters["rates"]) + volume * table.blood.T)

    def _checked(self, fix: Mapping[str, float] | Sequence[tuple[str, float]]) -> dict[str, float]:
        fixed, names = dict(fix), [quantity.name for quantity in self.constants]
        if len(fixed) < len(fix):
            raise ModelError("a rate constant is fixed twice. Give each once.", "fix")
        if unknown := fixed.keys() - set(names):
            raise ModelError(f"this model has no {min(unknown)}. Fix only {', '.join(names)}.", "fix")
        for name, value in fixed.items():
            if not 0 <= value <= 3 or (value == 0 and name in ("k1", "k2")):
                raise ModelError(f"{name} cannot be {value:g}/min. Check the value and its unit.", "fix")
        return fixed

    def _bases(self, table: DelayTable) -> Array:
        return self._rates.bases(table.convolved[0], table.integral[0])

    def _fit_alike(self, curves: Curves[Frames]) -> Fit:
        """With the study's delay and blood volume, for an image of too few frames to tell a voxel's own."""
        frames, study, ones = curves.timing, self.study, np.ones(curves.count)
        scale = np.sqrt(frames.fit_weights(study.level(frames)))[:, None]
        bases = self._bases(self._regions.tables(frames).at(np.array([study.delay])))
        rates = self._rates.solve(scale * bases, scale * study.tissue(curves), len(frames))
        return self._estimates(rates, study.blood_volume * ones, study.delay * ones, frames)

    def _fit_copies(self, curves: Curves[Frames], copies: Array) -> Fit:
        frames, count = curves.timing, curves.count
        frames.require(len(self.constants) + 1)
        if len(frames) < _FEWEST_FOR_VESSELS:
            return self._fit_alike(curves.with_values(copies))
        curves = curves.with_values(np.nan_to_num(curves.values).astype(float))
        arrival, found = self._regions.arrival(curves), np.empty((8, copies.shape[1]))
        doubts = [
            np.hypot(arrival.volume_sd, _VOLUME_SD) * self.study.own_volume(frames),
            np.hypot(arrival.delay_sd, _DELAY_SD) * self.study.own_delay(frames),
        ]
        starts = np.nan_to_num([arrival.volume, arrival.delay, *doubts]).T
        for index, curve in enumerate(curves.values.T):
            design = self._design(frames, curve, starts[index, :2], starts[index, 2:])
            rates = self._solve(design, copies[:, index::count])
            found[:6, index::count], found[6:, index::count] = (
                list(vars(rates).values()),
                [[design.volume], [design.delay]],
            )
        return self._estimates(RateConstants(*found[:6]), found[6], found[7], frames)

    def _solve(self, design: _Design, curves: Array) -> RateConstants:
        tissue = (curves - design.volume * design.blood[:, None]) / _share(design.volume)
        return self._rates.solve(design.bases, design.whiten @ tissue, len(curves))

    def _design(self, frames: Frames, curve: Array, start: Array, doubt: Array) -> _Design:
        """Gauss-Newton steps on blood volume and delay, from the bolus's values, which also serve as their prior."""
        now, fitted, noise = start, curve, np.inf
        for _ in range(_STEPS):
            table, scale = self._regions.tables(frames).at(now[1:]), np.sqrt(frames.fit_weights(fitted))
            moves = np.column_stack([table.blood[0], later(fitted[:, None], frames)])
            errors = scale[:, None] * moves * doubt / noise
            axes, strength, _ = np.linalg.svd(errors, full_matrices=False)
            whiten = (np.eye(len(frames)) + (axes * (1 / np.hypot(1, strength) - 1)) @ axes.T) * scale
            design = _Design(now[1], now[0], table.blood[0], whiten, whiten @ self._bases(table))
            target = curve - moves @ (start - now)
            tissue = np.nan_to_num(_tissue(table, _constants(self._solve(design, target[:, None])))[:, 0])
            residual = target - _share(now[0]) * tissue - now[0] * design.blood
            best = start + doubt**2 * ((whiten @ moves).T @ (whiten @ residual)) / noise**2
            fitted = target - residual + moves @ (best - now)
            noise = (
                np.sqrt(np.sum((scale * (curve - fitted)) ** 2) / max(len(frames) - self.parameter_count, 1)) + 1e-100
            )
            now = np.array([np.clip(best[0], 0, 1), best[1]])
        table = self._regions.tables(frames).at(now[1:])
        return _Design(now[1], now[0], table.blood[0], whiten, whiten @ self._bases(table))

    def _estimates(self, rates: RateConstants, volume: Array, delay: Array, frames: Frames) -> Fit:
        k1, k2, k3, k4 = rates.k1, rates.k2, rates.k3, rates.k4
        vessels = reported(self.study, frames, volume, delay)
        values = {"k1": k1, "k2": k2, "k3": k3, "k4": k4, "ki": (1 - volume) * k1 * k3 / (k2 + k3), **vessels}
        values["dv"] = np.where(rates.trapped, np.nan, k1 / k2 * (1 + np.where(k3 > 0, k3 / k4, 0)))
        chosen = {quantity.name: values[quantity.name] for quantity in self.outputs}
        fit = Fit.of(chosen, rates=_constants(rates), volume=volume, delay=delay)
        fit = fit.flag(volume >= VESSEL, Status.UNDETERMINED, keep=vessels.keys()).require_positive("k1")
        return fit.flag(rates.at_bound, Status.RATE_AT_BOUND)


class TwoTissue(OneTissue):
    title = "Two-tissue compartment model"
    summary = "The two-tissue compartment model was fitted to all frames by weighted least squares."
    bids_name = "2TCM"
    constants = (K1, K2, K3, K4)


def _share(volume: Array | float) -> Array:
    return np.asarray(1 - np.minimum(volume, VESSEL))


def _constants(rates: RateConstants) -> Array:
    return np.array([rates.k1, rates.k2, rates.k3, np.nan_to_num(rates.k4)])


def _tissue(table: DelayTable, constants: Array) -> Array:
    """Curves (frames, n) from a table with one delay for each."""
    slow, fast, a, b = modes(*constants)
    spectrum = a * mixing(slow) + b * mixing(fast)
    return np.asarray(spectrum[0] * table.integral.T + np.einsum("cfr,rc->fc", table.convolved, spectrum[1:]))
