"""Algorithm 1 of Guo et al. as printed: ∫C = DV ∫Cp − A·C − B·(exp(−α₁t) ⊗ Cp), best of 100 values of α₁."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.compiled import LANES, in_pieces, project
from tracermap.kinetics.core.contract import Fit, Setting
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import T_STAR
from tracermap.kinetics.core.rate_table import interpolate_rates
from tracermap.kinetics.core.regression import Arrangement, late_terms, regress
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.core.typical import brightest, means_by_retention
from tracermap.kinetics.inputs.function import InputKind
from tracermap.kinetics.models.graphical import estimate_t_star
from tracermap.kinetics.study import PerTiming, PetModel, PetStudy

CITATION = (
    "Guo H, Renaut RA, Chen K, Reiman EM. Model error correction for linear methods of reversible radioligand binding "
    "measurements in PET studies."
)
_SLOWEST, _VALUES, _FINER = 0.001, 100, 40
ALPHAS = np.geomspace(_SLOWEST, 1, (_VALUES - 1) * _FINER + 1)
"""Where `Equation` wants its convolutions. Every voxel's own 100 values are interpolated between these."""
_EARLY = 30.0
"""From a t* before this, a reference region's second tissue shows and needs its term."""


@dataclass(frozen=True)
class Equation:
    """Equation 17 at the late frames, with the terms that all voxels share projected out."""

    delivered: Array
    projection: Array
    """To what the shared terms cannot explain and, in the last row, to the coefficient of the input's integral."""
    bases: Array
    """(ALPHAS, rows of `projection`), scaled so that the unexplained part has unit length."""

    @classmethod
    def of(cls, shared: Array, convolved: Array) -> Self:
        """`shared` is (frames, terms), the input's integral first; `convolved` is (frames, ALPHAS)."""
        unexplained = np.linalg.qr(shared, mode="complete")[0][:, shared.shape[1] :].T
        projection = np.r_[unexplained, np.linalg.pinv(shared)[:1]]
        bases = projection @ convolved
        bases /= np.linalg.norm(bases[:-1], axis=0) + 1e-300
        return cls(np.ascontiguousarray(shared[:, 0]), projection, np.ascontiguousarray(bases.T))

    def solve(self, curves: Array, integrals: Array) -> Array:
        """Rows: DV, α₁, A, the residual sum of squares, and B on the scale of `bases`."""
        intercept = regress(int(Arrangement.LOGAN), curves, integrals, self.delivered, np.ones(len(curves)))[1]
        return _search(project(self.projection, curves), project(self.projection, integrals), intercept, self.bases)


@dataclass(frozen=True)
class _Design:
    late: Array
    """The indices of the frames from t*."""
    terms: Array
    """From `late_terms`."""
    equation: Equation

    def solve(self, curves: Array) -> Array:
        return self.equation.solve(*np.split(project(self.terms, curves), 2))


class Guo(PetModel):
    title = "Algorithm 1"
    summary = "Guo's Algorithm 1 was solved as printed, over the frames from t* and 100 values of α₁."
    citation = CITATION
    options = (T_STAR,)
    graphical = True
    parameter_count = 4

    def __init__(self, study: PetStudy, *, t_star: float | None = None) -> None:
        super().__init__(study)
        study.typical.timing.require_early_start()
        self.outputs = (study.input.kind.distribution_volume,)
        self.t_star = estimate_t_star(study) if t_star is None else t_star
        shows_second_tissue = study.input.kind is InputKind.REFERENCE and self.t_star < _EARLY
        self.zero = self._reference_zero() if shows_second_tissue else None
        of_reference = {} if self.zero is None else {"reference_k5_plus_k6": Setting(self.zero, "/min")}
        self.settings = {"t_star": Setting(self.t_star, "min", "t*"), **of_reference}
        self._designs = PerTiming(self._design)

    def fit(self, curves: Curves[Frames]) -> Fit:
        name = self.outputs[0].name
        value, alpha, a, _, b = in_pieces(self._designs(curves.timing).solve, self.study.tissue(curves))
        fit = Fit.of({name: value}, alpha=alpha, a=a, b=b)
        return fit.require_positive(name).flag(alpha < 1.001 * _SLOWEST, Status.RATE_AT_BOUND)

    def predict(self, fit: Fit, curves: Curves[Frames]) -> Array:
        design, tissue = self._designs(curves.timing), self.study.tissue(curves)
        late, unexplained = design.late, design.equation.projection[:-1]
        alpha, a, b = (fit.parameters[name] for name in ("alpha", "a", "b"))
        basis = np.array([np.interp(np.log(alpha), np.log(ALPHAS), row) for row in design.equation.bases[:, :-1].T])
        residual = unexplained @ (design.terms[len(late) :] @ tissue + a * tissue[late]) + b * basis
        # The equation holds the curve itself, so the prediction is the nearest curve that satisfies it.
        effect = unexplained @ design.terms[len(late) :, late] + np.nan_to_num(a)[:, None, None] * unexplained
        predicted = np.full(tissue.shape, np.nan)
        predicted[late] = tissue[late] - np.einsum("cfr,rc->fc", np.linalg.pinv(effect), residual)
        return self.study.with_blood(predicted, curves.timing)

    def _design(self, frames: Frames) -> _Design:
        return self._design_with(frames, self.zero, self._convolved(frames))

    def _design_with(self, frames: Frames, zero: float | None, convolved: Array) -> _Design:
        source = self.study.input.curve
        shared = [source.integral_means(frames)]
        if self.study.input.kind is InputKind.REFERENCE:
            shared.append(source.means(frames))
        if zero is not None:
            shared.append(source.convolved(np.array([zero]), frames)[:, 0])
        late = frames.after(self.t_star, len(shared) + 3)
        return _Design(late, late_terms(frames, late), Equation.of(np.column_stack(shared)[late], convolved[late]))

    def _convolved(self, frames: Frames) -> Array:
        rates = np.geomspace(_SLOWEST, 1, 144)
        return interpolate_rates(self.study.input.curve.convolved(rates, frames), rates)(np.log(ALPHAS)).T

    def _reference_zero(self) -> float:
        """z = k5 + k6 of the reference: the one value that leaves the least residual over the whole study."""
        curves = means_by_retention(brightest(self.study.sample))
        convolved, size = self._convolved(curves.timing), np.sum(curves.values**2, axis=0)

        def cost(zero: float) -> float:
            residual = np.nansum(self._design_with(curves.timing, zero, convolved).solve(curves.values)[3] / size)
            # z and α₁ can trade places, so a prior on z settles what the residual does not.
            return float(4 * np.log(residual + 1e-300) + (np.log(zero / 0.06) / 0.7) ** 2)

        return float(min(np.geomspace(0.008, 0.5, 60), key=cost))


@compiled
def _search(curves: Array, integrals: Array, intercept: Array, bases: Array) -> Array:
    """A vectorised search on a grid that all voxels share, then the nearest four of each voxel's own values."""
    rows, count = len(curves) - 1, curves.shape[1]
    span, last = -np.log(_SLOWEST), len(bases) - 1
    result = np.empty((5, count))
    local = np.zeros((rows, 2 * LANES))
    state = np.zeros(8 * LANES)
    cc, cy, yy, ce, ye, top, best, found = 0, LANES, 2 * LANES, 3 * LANES, 4 * LANES, 5 * LANES, 6 * LANES, 7 * LANES
    for first in range(0, count, LANES):
        width, highest = min(LANES, count - first), 0.0
        for lane in range(width):
            state[cc + lane] = state[cy + lane] = state[yy + lane] = state[found + lane] = 0.0
            for row in range(rows):
                c, y = curves[row, first + lane], integrals[row, first + lane]
                local[row, lane], local[row, LANES + lane] = c, y
                state[cc + lane] += c * c
                state[cy + lane] += c * y
                state[yy + lane] += y * y
            b = intercept[first + lane]
            state[top + lane] = max(last * (1 + np.log(2 / b) / span), 0.0) if b > 2 else 1.0 * last
            state[best + lane], highest = -np.inf, max(highest, state[top + lane])
        for node in range(0, int(highest) + 1, _FINER):
            for lane in range(2 * LANES):
                state[ce + lane] = 0.0
            for row in range(rows):
                e, both = bases[node, row], local[row]
                for lane in range(2 * LANES):
                    state[ce + lane] += e * both[lane]
            for lane in range(LANES):
                c, y = state[ce + lane], state[ye + lane]
                explained = y * y + (state[cy + lane] - c * y) ** 2 / (state[cc + lane] - c * c)
                better = (explained > state[best + lane]) & (node <= state[top + lane])
                state[best + lane] = explained if better else state[best + lane]
                state[found + lane] = node if better else state[found + lane]
        for lane in range(width):
            voxel, step = first + lane, state[top + lane] / (_VALUES - 1)
            near = int(state[found + lane] / step + 0.5) if step > 0 else 0
            reach = min(int(0.6 * _FINER / step) + 1, _VALUES) if step > 0 else 0
            least, dv, place, time, slow = np.inf, np.nan, np.nan, np.nan, np.nan
            low, high = max(near - reach, 0), min(near + reach, _VALUES - 1)
            for candidate in range(low, high + 2):  # and the upper end, which the shared grid may step over
                position = step * (candidate if candidate <= high else _VALUES - 1)
                node = min(int(position), last - 1)
                t, ee, c, y = position - node, 0.0, 0.0, 0.0
                for row in range(rows):
                    e = bases[node, row] + t * (bases[node + 1, row] - bases[node, row])
                    ee, c, y = ee + e * e, c + e * local[row, lane], y + e * local[row, LANES + lane]
                inverse = 1 / (state[cc + lane] * ee - c * c)
                p, q = (
                    (state[cy + lane] * ee - c * y) * inverse,
                    (y * state[cc + lane] - c * state[cy + lane]) * inverse,
                )
                rss = state[yy + lane] - p * state[cy + lane] - q * y
                if rss < least:
                    e = bases[node, rows] + t * (bases[node + 1, rows] - bases[node, rows])
                    dv = integrals[rows, voxel] - p * curves[rows, voxel] - q * e
                    least, place, time, slow = rss, position, -p, -q
            result[0, voxel], result[1, voxel] = dv, _SLOWEST * np.exp(place * span / last)
            result[2, voxel], result[3, voxel], result[4, voxel] = time, least, slow
    return result
