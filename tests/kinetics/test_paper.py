import numpy as np
import pytest

import tracermap
from tests import paper, studies
from tracermap.kinetics.core.regression import Arrangement, regress
from tracermap.kinetics.models.guo import ALPHAS, Equation

PRINTED = {
    (35, 90, "LOGAN"): [3.549, 6.585, 3.593, 8.342, 8.129, 3.204, 3.300, 3.635, 5.910, 3.416, 3.552],
    (35, 90, "MA1"): [3.542, 6.577, 3.586, 8.331, 8.117, 3.208, 3.298, 3.625, 5.902, 3.408, 3.544],
    (100, 240, "LOGAN"): [3.981, 6.709, 4.034, 8.687, 8.536, 4.281, 3.286, 3.780, 6.007, 3.462, 3.608],
    (100, 240, "MA1"): [3.977, 6.709, 4.030, 8.685, 8.533, 4.273, 3.288, 3.779, 6.007, 3.463, 3.609],
    (35, 70, "LOGAN"): [3.395, 6.511, 3.436, 8.163, 7.931, 3.004, 3.293, 3.555, 5.847, 3.376, 3.506],
    (35, 70, "MA1"): [3.392, 6.506, 3.433, 8.157, 7.925, 3.007, 3.292, 3.549, 5.842, 3.371, 3.501],
}


@pytest.mark.parametrize(("t_star", "minutes", "method"), PRINTED)
def test_tables_2_and_3(t_star, minutes, method):
    mid, *terms = (np.ascontiguousarray(term) for term in paper.exact_terms(t_star, minutes))
    found = regress(int(Arrangement[method]), *terms, np.ones(len(mid)))[0]
    assert found == pytest.approx(PRINTED[t_star, minutes, method], abs=0.004 if t_star == 35 else 0.025)


def solved(mid, tissue, integrals, delivered):
    equation = Equation.of(delivered[:, None], paper.convolutions_at(mid)(ALPHAS))
    return equation.solve(np.ascontiguousarray(tissue), np.ascontiguousarray(integrals))[0]


def test_algorithm_1_removes_the_model_error_at_70_minutes():
    assert solved(*paper.exact_terms(35, 70)) == pytest.approx(paper.DV, rel=0.014)


@pytest.mark.parametrize("noise", [0, 0.01, 0.1])
def test_kernel_agrees_with_the_literal_algorithm(noise):
    mid, tissue, integrals, delivered = paper.exact_terms(35, 90)
    rng, convolve = np.random.default_rng(1), paper.convolutions_at(mid)
    tissue, integrals = np.tile(tissue, 6), np.tile(integrals, 6)
    error = noise * tissue * rng.standard_normal(tissue.shape)
    tissue, integrals = tissue + error, integrals + 5 * (np.cumsum(error, axis=0) - error / 2)
    literal = [paper.algorithm_1(*pair, delivered, convolve) for pair in zip(tissue.T, integrals.T, strict=True)]
    assert solved(mid, tissue, integrals, delivered) == pytest.approx(literal, rel=2e-3)


@pytest.mark.parametrize("reference", [6, 9])
@pytest.mark.parametrize(("method", "t_star", "tolerance"), [("guo", "35min", 0.03), ("pooled", "auto", 0.06)])
def test_dvr_without_blood_from_a_two_tissue_reference(method, t_star, tolerance, reference):
    start, end = paper.frames(90)
    table = studies.curve_table(paper.frame_means(paper.tissues(), start, end), np.column_stack([start, end]) * 60)
    rows = tracermap.pet(table, reference=f"r{reference}", method=method, t_star=t_star).table
    error = studies.column(rows, "dvr") / (paper.DV / paper.DV[reference]) - 1
    assert np.abs(np.delete(error, 5)).max() < tolerance
    assert abs(error[5]) < 0.15  # ROI 6, which Logan misses by 30%
