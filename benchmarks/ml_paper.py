"""Figures 3 to 5 of the ML1+ML2 paper, on curves from our bands: python -m benchmarks.ml_paper [FIGURE.png]"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import cross_val_score

import tracermap
from benchmarks.measuring import table
from tests import studies
from tracermap.dosimetry.time_activity import ml_paper

POINTS = (4, 5, 6, 8, 10, 12, 14, 16, 18, 20)
METHODS = {"ml": {"method": "ml", "agent": "nai"}, "ml-paper": {"method": "ml-paper"}} | {
    f"{method}, {'un' * unweighted}weighted": {"method": method, "unweighted": unweighted}
    for method in ("aicc", "f-test")
    for unweighted in (True, False)
}


def study():
    training, test = ml_paper.training_set(10_000, seed=0), ml_paper.training_set(2000, seed=1)
    bi, truth = test.early_amplitude > 0, test.integral()
    for points in POINTS:
        hours = studies.probe_hours(points)
        sheet = studies.fraction_table(hours, np.random.default_rng(points).normal(test(hours), 0.05 * test(hours)))
        folds = cross_val_score(
            ml_paper.classifier(), ml_paper.features(hours, training(hours)), training.early_amplitude > 0, cv=10
        )
        for name, options in METHODS.items():
            rows = tracermap.tia(sheet, nuclide="I-131", kind="whole-body", **options).table
            error, right = (
                100 * (studies.column(rows, "tiac_h") / truth - 1),
                np.array([r["model"] == "bi" for r in rows]) == bi,
            )
            row = {"points": points, "method": name, "class": 100 * right.mean()}
            for suffix, chosen in (("", error), (", class right", error[right])):
                low, first, third, high = np.nanpercentile(chosen, [0, 25, 75, 100])
                row |= {f"iqr{suffix}": third - first, f"lowest{suffix}": low, f"highest{suffix}": high}
            yield row | ({"tenfold": 100 * folds.mean()} if name == "ml-paper" else {})


def draw(rows, path):
    figure = Figure((13, 6.5), layout="constrained")
    panels = figure.subplot_mosaic([["class", "iqr, class right", "iqr"], ["class", "range, class right", "range"]])
    for number, name in enumerate(METHODS):
        own = [row for row in rows if row["method"] == name]
        for title, axes in panels.items():
            for column in (
                [title.replace("range", end) for end in ("lowest", "highest")] if "range" in title else [title]
            ):
                axes.plot(POINTS, [row[column] for row in own], f"C{number}.-", label=name)
            axes.set(
                xlabel="points",
                ylabel=f"{title.partition(',')[0].replace('iqr', 'interquartile range')} (%)",
                xticks=POINTS,
            )
    panels["class"].plot(
        POINTS, [row["tenfold"] for row in rows if "tenfold" in row], "k:", label="ML1, tenfold, no noise"
    )
    panels["class"].legend()
    for name, title in (
        ("class", "3: right class"),
        ("iqr, class right", "4: error where the class is right"),
        ("iqr", "5: error of all curves"),
    ):
        panels[name].set_title(f"Figure {title}")
    figure.savefig(path, dpi=75)


if __name__ == "__main__":
    table("Percent", results := list(study()))
    draw(results, sys.argv[1] if len(sys.argv) > 1 else "ml-paper.png")
