"""The noisy simulation of Guo et al., their bias bound and their quadrature error: python -m benchmarks.pet_paper"""

import numpy as np
from scipy.integrate import cumulative_trapezoid

import tracermap
from benchmarks.measuring import table
from tests import paper, studies

REALISATIONS = 200
METHODS = {"logan": "35min", "ma1": "35min", "2tcm": "auto", "guo": "35min", "pooled": "auto"}


def noisy_blood(mid, rng):
    """Equation 21, with one sample in each frame."""
    true = paper.plasma(mid)
    counting = np.sqrt(np.exp(0.034 * mid) / (1000 * 100 * 0.5 * 0.5 * np.maximum(true, 1e-9)))
    return {"time [min]": mid, "AIF [Bq/mL]": true * (1 + (counting + 0.05) * rng.standard_normal(len(mid)))}


def simulation():
    for minutes in (90, 70):
        start, end = paper.frames(minutes)
        exact, seconds = paper.frame_means(paper.tissues(), start, end), 60 * np.column_stack([start, end])
        for scale in (1, 2):
            rng, errors = np.random.default_rng([minutes, scale]), {method: [] for method in METHODS}
            for _ in range(REALISATIONS):
                curves, blood = (
                    studies.curve_table(paper.noisy(exact, start, end, scale, rng), seconds),
                    noisy_blood((start + end) / 2, rng),
                )
                for method, t_star in METHODS.items():
                    rows = tracermap.pet(
                        curves, blood=blood, method=method, t_star=t_star, nuclide="C-11", delay="0s", blood_volume=0
                    ).table
                    errors[method].append(100 * (studies.column(rows, "dv") / paper.DV - 1))
            for method, each in errors.items():
                low, median, high = np.nanpercentile(each, [5, 50, 95])
                figures = {"median": median, "5th": low, "95th": high, "rmse": np.sqrt(np.nanmean(np.square(each)))}
                yield {
                    "scan": f"{minutes} min",
                    "Sc": scale,
                    "method": method,
                    **figures,
                    "no value": 100 * np.isnan(each).mean(),
                }


def noise_free():
    """Logan from 35 to 90 min. The mean intercept of equation 13 is DV times the plot's x, less its y."""
    mid, tissue, integrals, delivered = paper.exact_terms(35, 90)
    every = np.r_[0, np.mean(paper.frames(90), axis=0)]
    coarse = cumulative_trapezoid(paper.plasma(every), every)[-len(mid) :]
    for roi, dv in enumerate(paper.DV):
        x, y = delivered / tissue[:, roi], integrals[:, roi] / tissue[:, roi]
        bound = len(x) * x.sum() / (np.sum(np.subtract.outer(x, x) ** 2) / 2) * np.ptp(dv * x - y)
        exact, sampled = (100 * (np.polyfit(area / tissue[:, roi], y, 1)[0] / dv - 1) for area in (delivered, coarse))
        yield {"ROI": roi + 1, "bias": exact, "bound of equation 16": 100 * bound / dv, "bias with quadrature": sampled}


if __name__ == "__main__":
    table("Logan without noise, percent of DV", list(noise_free()))
    table("Error of DV over the eleven ROIs, percent", list(simulation()))
