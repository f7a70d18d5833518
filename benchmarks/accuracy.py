"""Errors on phantoms and, with TRACERMAP_DATA set, on real scans: python -m benchmarks.accuracy"""

import os
from itertools import product
from pathlib import Path

import numpy as np

import tracermap
from benchmarks.measuring import table
from tests import real, studies, washouts
from tracermap.pipelines.demo import phantoms

SEEDS = range(20, 24)
BRAIN = np.array(list(phantoms.BRAIN.values()))
HEADS = {
    "90 min": {},
    "70 min": {"minutes": 70},
    "faster tracer": {"rates": BRAIN * [1.5, 2, 2, 3], "delay_s": -6, "blood_volume": 0.02},
    "slower tracer": {"rates": BRAIN * [0.8, 0.7, 0.7, 0.8], "delay_s": 18, "blood_volume": 0.06},
    "one tissue": {"rates": BRAIN * [1, 0.45, 0, 1]},
    "no noise": {"noise": 0},
}
PSMA = np.array([(35, 40, 2, 3), (150, 28, -1, 0.5), (250, 32, -1, 1.5), (600, 35, -1, 1), (1500, 70, -1, 6)])
TORSOS = {"DOTATATE": {}, "PSMA, moved 12 mm": {"kinetics": PSMA, "shift_mm": 12}}
UNUSUAL = {
    "mIBG": (washouts.MIBG, washouts.TWELVE, "I-131", "whole-body", "mibg"),
    "mIBG, not stated": (washouts.MIBG, washouts.TWELVE, "I-131", "whole-body", None),
    "mIBG, stated wrongly": (washouts.MIBG, washouts.TWELVE, "I-131", "whole-body", "nai"),
    "mIBG, two days": (washouts.MIBG, [0, 24, 48], "I-131", "whole-body", None),
    "Graves' disease, two days": (washouts.GRAVES, [0, 24, 48], "I-131", "whole-body", None),
    "Graves' disease, one day": (washouts.GRAVES, [0, 4, 24], "I-131", "whole-body", None),
    "renal failure, one day": (washouts.RENAL_FAILURE, [0, 2, 6, 24], "I-131", "whole-body", "nai"),
    "blood in three phases": (washouts.THREE_PHASES, washouts.BLOOD, "Lu-177", "blood", None),
    "uptake over days": (washouts.uptake((90, 155), (15, 50)), washouts.FOUR, "Lu-177", "organ", "dotatate"),
    "Y-90 that clears": (washouts.uptake((25, 40), (0.3, 2)), [4, 24, 48, 72], "Y-90", "organ", None),
}


def mean(scores):
    return {name: round(np.mean([score[name] for score in scores]), 1) for name in scores[0]}


def pet_rows():
    def with_blood(head, image=None, **options):
        return studies.score(
            head, tracermap.pet(studies.pet_image(head, image), blood=phantoms.blood_table(), **options), "dv"
        )

    def without_blood(head, **options):
        region = studies.cerebellum(head)
        result = tracermap.pet(studies.pet_image(head), reference=region, **options)
        return studies.score(head, result, "dvr", head.truth / head.truth[region].mean())

    for name, settings in HEADS.items():
        heads = [phantoms.head(seed=seed, **settings) for seed in SEEDS]
        for quantity, score in (("DV", with_blood), ("DVR without blood", without_blood)):
            logan = mean([score(head, method="logan", t_star="35min") for head in heads])
            yield {
                "study": f"{quantity}, {name}",
                **mean([score(head) for head in heads]),
                "Logan's rmse": logan["rmse"],
            }
        if not settings:
            moved = [with_blood(head, studies.drifted(head, 5, 3, seed)) for seed, head in enumerate(heads)]
            yield {"study": "DV, 90 min, drifting 5 mm and 3°", **mean(moved)}


def spect_rows():
    for name, settings in TORSOS.items():
        torsos = [phantoms.torso(seed=seed, **settings) for seed in SEEDS]
        for method, agent in (("ml", name.partition(",")[0]), ("ml", None), ("uptake", None), ("trapezoid", None)):
            results = (tracermap.tia(**studies.scans(torso), method=method, agent=agent) for torso in torsos)
            scores = [studies.score(torso, result, "tiac") for torso, result in zip(torsos, results, strict=True)]
            yield {"study": name, "method": f"{method}, with the agent" if agent else method, **mean(scores)}


def probe_rows():
    for agent, (points, floor) in product(("nai", "unknown"), ((4, 0), (6, 0), (20, 0), (6, 0.002))):
        made = [studies.probe_study(points, 2000, seed, floor) for seed in SEEDS]
        scores = [
            studies.score_probes(tracermap.tia(sheet, nuclide="I-131", agent=agent).table, *truth)
            for sheet, *truth in made
        ]
        worst = max(score["worst"] for score in scores)
        yield {"agent": agent, "points": points, "background": floor, **mean(scores), "worst": worst}


def _summary(error, deviations):
    return {"median": round(100 * np.median(error), 1), "coverage": round(100 * np.mean(np.abs(deviations) < 2))}


def unusual_rows():
    for name, (phases, hours, nuclide, kind, agent) in UNUSUAL.items():
        exact, noisy = (washouts.errors(phases, hours, sd, nuclide, kind, 200, agent=agent) for sd in (0, 0.05))
        row = {"curves": name, "agent": agent or "", "readings": len(hours)}
        yield row | {"median, exact": _summary(*exact[:2])["median"], **_summary(*noisy[:2])}


def kidney_rows(data):
    return [
        {"agent": agent, **_summary(*washouts.late_kidney_errors(data, agent))} for agent in ("dotatate", "unknown")
    ]


def real_rows(data):
    for study in ("pbr28", "mc1"):
        ours, ma1 = real.retests(data, study), real.retests(data, study, method="ma1", t_star="30min")
        ratios = {"median DV ratio": np.nanmedian(ours / ma1), "highest DV ratio": np.nanmax(ours / ma1)}
        yield {"study": study, "pooled": real.variability(ours), "MA1": real.variability(ma1), **ratios}


if __name__ == "__main__":
    table("PET phantom, percent", list(pet_rows()))
    table("SPECT phantom, percent", list(spect_rows()))
    table("Probe series, percent", list(probe_rows()))
    table("Curves unlike the prior, percent", list(unusual_rows()))
    if folder := os.environ.get("TRACERMAP_DATA"):
        table("One late reading of real kidneys, percent", kidney_rows(Path(folder)))
        table("Test-retest variability of real scans, percent", list(real_rows(Path(folder))))
