"""Regional TIAc from SPECT of organs that move and are blurred: python -m benchmarks.organs"""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tracermap
from benchmarks.measuring import table
from tests.spect import HOT, ORGANS, Study, by_region

SEEDS = range(30, 34)
LESIONS = np.array(["node" in name or "lesion" in name for name in HOT])


def varied(organs, rng, uptake, half_life):
    return {
        name: (centre, size, (level * rng.lognormal(0, uptake), min(late * rng.lognormal(0, half_life), 155), early))
        for name, (centre, size, (level, late, early)) in organs.items()
    }


def errors(result, column, truth):
    """Each region's relative error, and whether two deviations cover it."""
    rows, deviation = [by_region(result)[name] for name in HOT], column.removesuffix("_h") + "_sd_h"
    found, sd = (np.array([row.get(name, np.nan) for row in rows]) for name in (column, deviation))
    true = np.array([truth(name) for name in HOT])
    return np.abs(found / true - 1), np.where(np.isfinite(sd), np.abs(found - true) < 2 * sd, np.nan)


def of_seed(seed, folder):
    rng = np.random.default_rng(seed)
    study = Study.moving(6, seed, organs=varied(ORGANS, rng, 0.2, 0.2))
    options = study.options | {"regions": study.regions(folder)}
    first, rigid = tracermap.tia(**options), tracermap.tia(**options, register="rigid", resolution="off")
    yield "the map's sum, against a perfect map's", errors(first, "tiac_voxel_sum_h", study.blurred_tiac)
    yield "the same with `--register rigid`", errors(rigid, "tiac_voxel_sum_h", study.blurred_tiac)
    yield "`tiac_h`, against the organ's own", errors(first, "tiac_h", study.tiac)
    yield "`tiac_pvc_h`", errors(first, "tiac_pvc_h", study.tiac)
    given = tracermap.tia(**options, resolution="13mm")
    yield "the same with the resolution given", errors(given, "tiac_pvc_h", study.tiac)
    later = Study(hours=(24,), moves=study.moves[1:], organs=varied(study.organs, rng, 0.25, 0.06), seed=seed + 100)
    options = later.options | {"regions": later.regions(folder), "resolution": "13mm"}
    for title, previous in (("a later cycle from one scan at 24 h", None), ("the same with `--previous`", given)):
        yield title, errors(tracermap.tia(**options, previous=previous), "tiac_pvc_h", later.tiac)


def rows():
    found = defaultdict(list)
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            for title, figures in of_seed(seed, Path(folder)):
                found[title].append(figures)
    for title, figures in found.items():
        error, covered = 100 * np.mean(figures, axis=0)
        means = {"organs": error[~LESIONS].mean(), "lesions": error[LESIONS].mean(), "within 2 SD": covered.mean()}
        yield {"value": title} | {name: round(value, 1) for name, value in means.items()}


if __name__ == "__main__":
    table("Mean absolute error, percent", list(rows()))
