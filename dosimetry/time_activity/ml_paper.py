"""ML1+ML2 as published. Our copy of the paper lacks its bands and hyperparameters, so those below are our own."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import LN2, CurveClass, Exponentials
from tracermap.dosimetry.time_activity.fits import fit_class
from tracermap.dosimetry.time_activity.study import ML_PAPER, Arrays, Schedule, TherapyModel, TherapyStudy
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.status import Status

_DEPTH = 3
_IODINE_RATE = LN2 / 192.5
_MOST_SCHEDULES = 4


def _curve(slow_share: float, slow_half_life: float, fast_half_life: float) -> Exponentials:
    phases = [[slow_share], [LN2 / slow_half_life], [1 - slow_share], [LN2 / fast_half_life]]
    return Exponentials.of_two(*np.array(phases))


BANDS = {
    CurveClass.MONO: (_curve(1, 7.6, 1), _curve(1, 28.2, 1)),
    CurveClass.BI: (_curve(0.02, 60, 7), _curve(0.3, 192, 20)),
}
"""The lowest and highest whole-body curve of each class."""
_DRAWN_AT = {CurveClass.MONO: np.array([0.0, 90]), CurveClass.BI: np.array([0.0, 24, 90, 160])}


def band_curves(curve_class: CurveClass, count: int, rng: np.random.Generator) -> Exponentials:
    """The Appendix's generator: fit points drawn within the band, and keep the curves that stay in it for 500 h."""
    low, high = BANDS[curve_class]
    hours, check = _DRAWN_AT[curve_class], np.linspace(2, 500, 60)
    kept = np.empty((len(vars(low)), 0))
    while kept.shape[1] < count:
        # Uniform in the logarithm: a band spans decades at its late times.
        points = np.exp(rng.uniform(np.log(low(hours)), np.log(high(hours)), (len(hours), 4 * count)))
        fit = fit_class(curve_class, hours, points, points**-2.0, _IODINE_RATE)
        inside = np.all((fit.curves(check) >= low(check)) & (fit.curves(check) <= high(check)), axis=0)
        good = inside & (fit.rss < 1e-4) & (fit.curves.curve_class == curve_class)
        kept = np.column_stack([kept, np.array(list(vars(fit.curves.select(good)).values()))])
    return Exponentials(*kept[:, :count])


def training_set(count: int, seed: int) -> Exponentials:
    """Equal numbers of mono- and bi-exponential curves."""
    rng = np.random.default_rng(seed)
    halves = [list(vars(band_curves(curve_class, count // 2, rng)).values()) for curve_class in BANDS]
    return Exponentials(*np.concatenate(halves, axis=1))


def features(hours: Array, readings: Array) -> Array:
    """The paper also feeds in the times and the reading at zero, which are the same for every curve it trains on."""
    return np.log(np.maximum(readings[hours > 0].T, 1e-4))


def classifier() -> Any:
    """ML1: a soft vote of two logistic regressions."""
    from sklearn.ensemble import VotingClassifier
    from sklearn.linear_model import LogisticRegression

    voters = [(f"C={strength}", LogisticRegression(C=strength, max_iter=2000)) for strength in (1, 10)]
    return VotingClassifier(voters, voting="soft")


@dataclass(frozen=True)
class Effort:
    curves: int = 10_000
    boosters: int = 5
    trees: int = 1000


class Published(TherapyModel):
    title = "ML1+ML2 as published"
    summary = (
        "A soft vote of two logistic regressions chose a mono- or bi-exponential curve, and AdaBoost over five "
        "gradient-boosting regressors gave its parameters, all trained on noise-free curves within bands of our own."
    )
    citation = ML_PAPER
    fewest_readings = 3
    uses_priors = False
    effort: ClassVar[Effort] = Effort()

    def __init__(self, study: TherapyStudy) -> None:
        super().__init__(study)
        if abs(study.decay_rate / _IODINE_RATE - 1) > 0.01 or not all(
            b.timing.kind.is_whole_body for b in study.sample
        ):
            raise ModelError("the paper's system knows only whole-body curves of I-131. Use the default, ml.", "method")
        if len({curves.timing.hours.tobytes() for curves in study.sample}) > _MOST_SCHEDULES:
            raise ModelError(
                "the paper's system trains for minutes on each schedule, and there are many. Use ml.", "method"
            )

    @classmethod
    def trained(cls, study: TherapyStudy, hours: Array) -> Arrays:
        recipe = {"method": "ml-paper", "hours": hours.round(3).tolist(), **asdict(cls.effort)}
        return study.cache(recipe, lambda: _train(hours, cls.effort))

    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        hours = curves.timing.hours
        arrays, x = self.trained(self.study, hours), features(hours, curves.values)
        bi = np.mean(1 / (1 + np.exp(-x @ arrays["votes"][:, 1:].T - arrays["votes"][:, 0])), axis=1) > 0.5
        x = np.column_stack([x, bi]).astype(np.float32)
        mean_life, rate, early_rate = np.exp([ensemble_predict(arrays, output, x) for output in range(3)])
        rate = np.maximum(np.where(bi, np.minimum(rate, 0.99 / mean_life), 1 / mean_life), self.study.decay_rate)
        early_rate = np.maximum(early_rate, 1.01 / mean_life)
        slow = np.where(bi, np.minimum((mean_life - 1 / early_rate) / (1 / rate - 1 / early_rate), 1), 1)
        fitted = Exponentials.of_two(slow, rate, 1 - slow, early_rate)
        low, high = np.minimum(*(band[0](hours) for band in BANDS.values())), BANDS[CurveClass.BI][1](hours)
        high = np.maximum(high, BANDS[CurveClass.MONO][1](hours))
        # Trees cannot extrapolate, so a curve outside the bands gets a plausible but wrong answer.
        outside = np.any((curves.values > 1.3 * high + 0.01) | (curves.values < 0.7 * low - 0.01), axis=0)
        return Fit.of(fitted.values(hours[-1])).flag(outside, Status.POOR_FIT)


def _train(hours: Array, effort: Effort) -> Arrays:
    from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor

    curves = training_set(effort.curves, seed=0)
    x, bi = features(hours, curves(hours)), curves.early_amplitude > 0
    voters = classifier().fit(x, bi).estimators_
    arrays = {"votes": np.array([np.r_[voter.intercept_, voter.coef_[0]] for voter in voters])}
    # With A₁ + A₂ = 1, the mean life and the rates fix the amplitudes. Learnt apart, A and λ would add their errors.
    targets = np.log([curves.integral(), curves.rate, np.where(bi, curves.early_rate, curves.rate)])
    booster = GradientBoostingRegressor(
        n_estimators=effort.trees,
        learning_rate=min(30 / effort.trees, 0.3),
        max_depth=_DEPTH,
        subsample=0.1,
        max_features=1,
    )
    for output, target in enumerate(targets):
        ensemble = AdaBoostRegressor(booster, n_estimators=effort.boosters, random_state=0)
        ensemble.fit(np.column_stack([x, bi]), target)
        arrays |= ensemble_arrays(ensemble, output)
    return arrays


def ensemble_arrays(ensemble: Any, output: int) -> Arrays:
    """A fitted AdaBoost regressor as plain arrays, since a model file is never a pickle.

    This reads scikit-learn's trees directly. A test checks that `ensemble_predict` gives what the ensemble does.
    """
    boosters = ensemble.estimators_
    return {
        f"say{output}": ensemble.estimator_weights_[: len(boosters)],
        f"start{output}": np.array([booster.init_.constant_.item() for booster in boosters]),
        f"trees{output}": np.array([[_nodes(t.tree_, b.learning_rate) for t in b.estimators_[:, 0]] for b in boosters]),
    }


def _nodes(tree: Any, learning_rate: float) -> Array:
    """A tree as plain rows of feature, threshold, left, right and value. A leaf leads to itself."""
    rows, own = np.zeros((2 ** (_DEPTH + 1) - 1, 5)), np.arange(tree.node_count)
    children = [np.where(side < 0, own, side) for side in (tree.children_left, tree.children_right)]
    rows[own] = np.column_stack([tree.feature.clip(0), tree.threshold, *children, learning_rate * tree.value[:, 0, 0]])
    return rows


def ensemble_predict(arrays: Arrays, output: int, x: Array) -> Array:
    """AdaBoost's weighted median of its boosters."""
    answers, curve = [], np.arange(len(x))
    for start, trees in zip(arrays[f"start{output}"], arrays[f"trees{output}"], strict=True):
        total = np.full(len(x), start)
        for tree in trees:
            feature, children, node = tree[:, 0].astype(int), tree[:, 2:4].astype(int), np.zeros(len(x), int)
            for _ in range(_DEPTH):
                node = children[node, (x[curve, feature[node]] > tree[node, 1]).astype(int)]
            total += tree[node, 4]
        answers.append(total)
    order = np.argsort(answers, axis=0)
    say = np.cumsum(arrays[f"say{output}"][order], axis=0)
    return np.asarray(np.array(answers)[order[np.argmax(say >= say[-1] / 2, axis=0), curve], curve])
