"""Weighted basis-function fits of PET curves, made in the few coordinates that the bases span."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.compiled import project
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, Status
from tracermap.kinetics.separable import Form, Solution, rate_grid, solve
from tracermap.kinetics.study import Study

REFERENCE_RATES = rate_grid(0.003, 1.0)


@dataclass(frozen=True)
class Bases:
    rates: Array
    reduce: Array
    """(coordinates, frames), with the frames' weights folded in."""
    table: Array

    @classmethod
    def weighted(cls, rates: Array, curves: Array, weights: Array, free: Array | None = None) -> Self:
        """`curves` is (frames, rates). A `free` curve enters every fit with an amplitude of its own."""
        whiten = np.diag(np.sqrt(weights))
        if free is not None:
            direction = whiten @ free / np.linalg.norm(whiten @ free)
            whiten -= np.outer(direction, direction @ whiten)
        white = whiten @ curves
        axes, strength, _ = np.linalg.svd(white / np.linalg.norm(white, axis=0), full_matrices=False)
        reduce = axes[:, strength > 1e-4 * strength[0]].T @ whiten
        return cls(rates, reduce, reduce @ curves)

    def solve(self, form: Form, curves: Array) -> Solution:
        return solve(form, self.rates, self.table, project(self.reduce, curves))


@dataclass(frozen=True)
class ReferenceBases:
    """SRTM's: C = R1·R + θ·(exp(−k2a t) ⊗ R)."""

    bases: Bases
    reference: Array
    share: Array
    """Takes a curve to the multiple of R that fits it best."""
    convolved_share: Array

    @classmethod
    def of(cls, study: Study, frames: Frames) -> Self:
        frames.require(4)
        reference, weights = study.input.means(frames), frames.fit_weights(study.level(frames))
        convolved = study.input.convolved(REFERENCE_RATES, frames)
        share = weights * reference / (weights @ reference**2)
        return cls(Bases.weighted(REFERENCE_RATES, convolved, weights, reference), reference, share, share @ convolved)


def reference_tissue_fit(study: Study, block: Block[Frames], design: ReferenceBases | None = None) -> Fit:
    design = design or ReferenceBases.of(study, block.timing)
    solution = design.bases.solve(Form.SINGLE, block.curves)
    rate, theta = solution.rates[0], solution.amplitudes[0]
    overlap = np.interp(np.log(rate), np.log(REFERENCE_RATES), design.convolved_share)
    r1 = project(design.share[None], block.curves)[0] - theta * overlap
    fit = Fit.of({"dvr": r1 + theta / rate, "r1": r1, "k2": theta + r1 * rate})
    if block.layout is None:
        fit.fitted = np.outer(design.reference, r1) + theta * study.input.convolved(rate, block.timing)
    # A curve like the reference's has no rate to speak of, and none of its values depends on one.
    return fit.require_positive("dvr").flag(solution.at_bound[0] & (np.abs(theta / rate) > 0.01), Status.RATE_AT_BOUND)
