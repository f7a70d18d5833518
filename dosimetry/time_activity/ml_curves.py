"""ML1 and ML2 for the curves of a table. Each curve is judged by itself, never by its neighbours in the sheet."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from scipy.special import chdtri, ndtri

from tracermap.dosimetry.time_activity.exponentials import CurveClass, Exponentials
from tracermap.dosimetry.time_activity.families import PARAMETERS, TAIL_SHARE, even_points, tail_families, unit_curves
from tracermap.dosimetry.time_activity.ml_refining import ALL_LEVELS, Refiner
from tracermap.dosimetry.time_activity.ml_training import FOR_CURVES, Prototypes, octaves_of
from tracermap.dosimetry.time_activity.ml_weights import USUAL_LEVELS, Candidates, Measurement, Weights, chance_seen
from tracermap.dosimetry.time_activity.prior import Family
from tracermap.dosimetry.time_activity.study import Kind, Schedule, TherapyStudy
from tracermap.kinetics.core.curves import Array

_AT_ONCE, _SCREENED_AT_ONCE = 10, 250
_TAIL_PROTOTYPES = 1500
SD_PER_MEAN_DEVIATION = float(np.sqrt(np.pi / 2))
_REMOTE = 5.0
"""In mean deviations. A curve farther off pulls at the estimate as if it were this far."""
_UPPER_REACH = 1.8
"""The normal quantile below which about 96% lies."""
_LEAST_SD = 0.005
_EXPECTED = 0.9
"""Under a prior that is this sure of activity staying in place, any curve that clears is an unusual one."""
_RESOLVED = 25
"""With fewer prototypes than this in a posterior, the tails and three-phase curves among them are too sparse."""
_SPARSE_SHARE, _DOUBTFUL_FIT = 0.15, 0.01
_CLEAN_SHARE, _RARELY_SMOOTH = 0.9, 0.01
_DRAWS = even_points(128)
_RATE_FACTORS = np.geomspace(1 / 4, 4, 801)[:, None]


@dataclass(frozen=True)
class Prediction:
    curves: Exponentials
    relative_sd: Array
    probability: Array
    """Of the chosen class."""
    tail_probability: Array
    """That the curve is unlike those that the prior expects."""
    misfit: Array


@dataclass(frozen=True)
class CurvePredictor:
    study: TherapyStudy
    _prototypes: dict[tuple[object, ...], Prototypes] = field(default_factory=dict)

    def predict(self, schedule: Schedule, readings: Array) -> Prediction:
        """`readings` is (readings, curves)."""
        table = np.empty((readings.shape[1], PARAMETERS + 7))
        for members, weights in self._posteriors(schedule, readings):
            table[members] = _summary(weights, schedule.kind, readings[0, members], self.study.decay_rate)
        chosen, probability, log_size, integral, relative_sd, tail, misfit = table[:, PARAMETERS:].T
        curves, decay_rate = unit_curves(chosen, table[:, :PARAMETERS]), self.study.decay_rate
        if schedule.distinct == 1 and schedule.kind is not Kind.WHOLE_BODY:
            curves = _through_reading(curves, schedule.hours[0], readings.mean(axis=0), integral, decay_rate)
        else:
            curves = _with_integral(curves.scaled(np.exp(log_size)), integral, decay_rate)
        # Where no curve of that class can have the best estimate as its integral, the gap is an error too.
        gap, prototypes = integral / curves.integral() - 1, self._prototypes_for(schedule)
        if prototypes.weight @ prototypes.curves.only_decay(decay_rate)[:, 0] > _EXPECTED:
            tail = np.where(curves.only_decay(decay_rate), tail, 1)
        return Prediction(curves, np.sqrt(relative_sd**2 + gap**2 + _LEAST_SD**2), probability, tail, misfit)

    def plausible_curves(self, schedule: Schedule, readings: Array) -> tuple[Exponentials, Array]:
        """Equally likely curves (draws, curves), with the amplitudes at which they were measured, and the misfits."""
        shape = len(_DRAWS), readings.shape[1]
        misfit = np.empty(shape[1])
        classes, parameters, log_size = np.empty(shape), np.empty((*shape, PARAMETERS)), np.empty(shape)
        for members, found in self._posteriors(schedule, readings):
            misfit[members] = found.misfit
            order = np.argsort(found.candidates.curves.integral(schedule.hours[-1]), kind="stable")
            for row, member in enumerate(members):
                drawn = order[np.searchsorted(np.cumsum(found.weight[row, order]), _DRAWS[:, 0])]
                classes[:, member] = found.candidates.curve_class[drawn]
                parameters[:, member] = found.candidates.parameters[drawn]
                log_size[:, member] = found.log_size[row, drawn] + ndtri(_DRAWS[:, 1]) * found.size_variance[row] ** 0.5
        return unit_curves(classes, parameters).scaled(np.exp(log_size)), misfit

    def misfits_without_each(self, schedule: Schedule, curve: Array) -> Array:
        """One curve's misfit to the prototypes, with each of its readings left out in turn."""
        (measurement, candidates), misfits = self._prepared(schedule), []
        for kept in ~np.eye(len(curve), dtype=bool):
            fewer = replace(measurement, schedule=replace(schedule, hours=schedule.hours[kept]))
            others, readings = replace(candidates, expected=candidates.expected[kept]), curve[None, kept]
            others = others.select(np.flatnonzero(fewer.hopeful(others, readings)))
            misfits.append(fewer.likelihood(others, {1.0: 1}).weigh(readings).misfit[0])
        return np.array(misfits)

    def _prototypes_for(self, schedule: Schedule) -> Prototypes:
        kind, hours, decay_rate = schedule.kind, schedule.hours, self.study.decay_rate
        families = self.study.priors[kind].families_for(hours)
        if (key := (kind, families, octaves_of(hours))) not in self._prototypes:
            trained = Prototypes.trained(self.study.cache, families, decay_rate, hours, FOR_CURVES)
            self._prototypes[key] = trained.with_tails(_tail_prototypes(kind, decay_rate), TAIL_SHARE)
        return self._prototypes[key]

    def _prepared(self, schedule: Schedule) -> tuple[Measurement, Candidates]:
        hours, decay_rate, prototypes = schedule.hours, self.study.decay_rate, self._prototypes_for(schedule)
        measurement = Measurement(schedule, self.study.priors[schedule.kind].noise, decay_rate)
        curves = prototypes.curves.select(np.s_[:, 0])
        expected = curves(hours)
        weight = prototypes.weight * (
            1 if measurement.is_anchored else chance_seen(curves, expected, hours, decay_rate)
        )
        return measurement, Candidates(
            prototypes.curve_class, prototypes.parameters[:, 0], prototypes.is_tail, weight, curves, expected
        )

    def _posteriors(self, schedule: Schedule, readings: Array) -> Iterator[tuple[Array, Weights]]:
        """Groups of curves with their weights. A curve that comes again has been refined."""
        measurement, candidates = self._prepared(schedule)
        curves, families = readings.T.astype(float), self.study.priors[schedule.kind].families_for(schedule.hours)
        # Curves of like shape have much the same hopeful prototypes, so they are weighed together.
        shapes = curves / (np.abs(curves).sum(axis=1, keepdims=True) + 1e-300)
        order = np.argsort(shapes @ schedule.hours)
        for start in range(0, len(order), _SCREENED_AT_ONCE):
            screened = order[start : start + _SCREENED_AT_ONCE]
            screened = screened[np.argsort(shapes[screened] @ (schedule.hours <= np.median(schedule.hours)))]
            hopeful = measurement.hopeful(candidates, curves[screened])
            needed = np.flatnonzero(hopeful.any(axis=0))
            likelihood, hopeful = measurement.likelihood(candidates.select(needed), USUAL_LEVELS), hopeful[:, needed]
            for first in range(0, len(screened), _AT_ONCE):
                members, allowed = screened[first : first + _AT_ONCE], hopeful[first : first + _AT_ONCE]
                needed = np.flatnonzero(allowed.any(axis=0))
                weights = likelihood.select(needed).weigh(curves[members], allowed[:, needed])
                yield members, weights
                for member in members[_needs_refining(weights, measurement, curves[members])]:
                    finer = _refiner(families, schedule.kind, self.study.decay_rate).candidates(
                        measurement, curves[member]
                    )
                    finer = finer.select(np.flatnonzero(measurement.hopeful(finer, curves[[member]])))
                    yield np.array([member]), measurement.likelihood(finer, ALL_LEVELS).weigh(curves[[member]])


@lru_cache(maxsize=16)
def _tail_prototypes(kind: Kind, decay_rate: float) -> Prototypes:
    return Prototypes.spread_over(tail_families(can_rise=not kind.is_whole_body), decay_rate, _TAIL_PROTOTYPES)


@lru_cache(maxsize=16)
def _refiner(families: tuple[Family, ...], kind: Kind, decay_rate: float) -> Refiner:
    return Refiner.of(families, tail_families(can_rise=not kind.is_whole_body), decay_rate)


def _needs_refining(found: Weights, measurement: Measurement, curves: Array) -> Array:
    """Curves that no prototype fits, that rest on a few sparse ones, or that are cleaner than prototypes can show."""
    count = curves.shape[1]
    is_sparse = found.candidates.is_tail | (found.candidates.curve_class == CurveClass.TRI)
    unresolved = (found.weight @ is_sparse > _SPARSE_SHARE) & (np.sum(found.weight**2, axis=1) > 1 / _RESOLVED)
    unexplained = found.misfit > chdtri(max(count - 2, 1), _DOUBTFUL_FIT)
    is_clean = (found.cleanest > _CLEAN_SHARE) | _is_smooth(found, measurement, curves)
    return np.asarray((unresolved | unexplained | is_clean) & (curves.max(axis=1) > 0))


def _is_smooth(found: Weights, measurement: Measurement, curves: Array) -> Array:
    """A prototype's own misfit can pass for noise, but a polynomial in the root of time takes it away."""
    hours = measurement.schedule.hours
    if (terms := min(len(hours) - 3, 5)) < 3:
        return np.zeros(len(curves), bool)
    fitted = (found.weight * np.exp(found.log_size)) @ found.candidates.expected.T
    left = (curves - fitted) / (fitted + 0.01 * fitted.max(axis=1, keepdims=True)) / measurement.noise
    rough = np.linalg.qr(np.vander(np.sqrt(hours), terms), "complete")[0][:, terms:]
    return np.asarray(np.sum((left @ rough) ** 2, axis=1) < chdtri(len(hours) - terms, 1 - _RARELY_SMOOTH))


def _summary(found: Weights, kind: Kind, first_reading: Array, decay_rate: float) -> Array:
    """For each curve, the mean parameters of its likeliest class, and the figures that `predict` unpacks."""
    weight, candidates, log_size, size_variance = found.weight, found.candidates, found.log_size, found.size_variance
    if kind is Kind.RELATIVE:  # the first reading stands for a known amount, whatever its error
        log_size = np.log(np.abs(first_reading[:, None]) / np.maximum(candidates.expected[0], 1e-300) + 1e-300)
        size_variance = np.zeros(len(weight))
    log_value = log_size + np.log(candidates.curves.integral())
    # Activity either stays in place or does not. Where it probably does, the other chance only adds to the error.
    stays = weight * candidates.curves.only_decay(decay_rate)
    chance = stays.sum(axis=1, keepdims=True)
    trusted = np.where(chance > 0.5, stays / np.maximum(chance, 0.5), weight)
    centre = _robust_mean(log_value, trusted)
    # Where the logarithm is very uncertain, two deviations must still reach a truth of several times the estimate.
    log_sd = SD_PER_MEAN_DEVIATION * np.sum(weight * np.abs(log_value - centre), axis=1)
    deviation = np.maximum(log_sd, np.expm1(_UPPER_REACH * np.minimum(log_sd, 3)) / 2)
    is_of_class = candidates.curve_class == np.array(list(CurveClass))[:, None]
    chosen = np.argmax(trusted @ is_of_class.T, axis=1)
    within, probability = trusted * is_of_class[chosen], np.sum(weight * is_of_class[chosen], axis=1)
    within /= within.sum(axis=1, keepdims=True)
    figures = [chosen + 1, probability, np.sum(within * log_size, axis=1), np.exp(centre[:, 0])]
    figures += [np.sqrt(deviation**2 + size_variance), weight @ candidates.is_tail, found.misfit]
    return np.column_stack([within @ candidates.parameters, *figures])


def _robust_mean(values: Array, weight: Array) -> Array:
    """A limited pull keeps a remote chance of another curve from shifting the estimate."""
    centre = np.sum(weight * values, axis=1, keepdims=True)
    pull = values - centre
    for _ in range(3):
        reach = _REMOTE * np.sum(weight * np.abs(pull), axis=1, keepdims=True)
        centre = centre + np.sum(weight * np.clip(values - centre, -reach, reach), axis=1, keepdims=True)
        pull = np.clip(values - centre, -reach, reach)
    return np.asarray(centre)


def _with_integral(curves: Exponentials, target: Array, decay_rate: float) -> Exponentials:
    """Move the terminal rate, the least certain parameter, so that each curve's integral is the best estimate."""
    earlier = curves.integral() - curves.amplitude / curves.rate
    rate = curves.amplitude / np.maximum(target - earlier, 1e-300)
    lowest, highest = np.maximum(curves.rate / 1.5, decay_rate), np.maximum(curves.rate * 1.4, decay_rate)
    return replace(curves, rate=np.clip(rate, lowest, highest))


def _through_reading(unit: Exponentials, hour: float, reading: Array, target: Array, decay_rate: float) -> Exponentials:
    """The curves through one reading each whose integrals are the best estimates, at the nearest terminal rate."""
    rates = np.maximum(np.minimum(unit.rate * _RATE_FACTORS, unit.early_rate / 1.05), decay_rate)
    tries = replace(unit, rate=rates)
    error = np.abs(np.log(reading / tries.at(np.array(hour)) * tries.integral() / target))
    best = np.argmin(np.nan_to_num(error, nan=np.inf) + 0.02 * np.abs(np.log(_RATE_FACTORS)), axis=0)
    curves = replace(unit, rate=rates[best, np.arange(len(best))])
    return curves.scaled(reading / curves.at(np.array(hour)))
