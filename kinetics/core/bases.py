"""Weighted basis-function fits of PET curves, made in the few coordinates that the bases span."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.kinetics.core.compiled import project
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.separable import Form, Solution, solve


@dataclass(frozen=True)
class Bases:
    rates: Array
    reduce: Array
    """(coordinates, frames), with the frames' weights folded in."""
    table: Array
    """(coordinates, rates): the basis functions."""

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
