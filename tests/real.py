"""The public scans, fitted as their reference values were. The benchmarks use these too."""

import numpy as np

import tracermap
from tests import studies


def by_region(result, name="dv"):
    return {row["region"]: row[name] for row in result.table}


def pbr28(data, scan, blood=("desc-processed",), **options):
    folder = data / "pbr28" / scan
    return tracermap.pet(folder / "tacs.tsv", blood=[folder / f"{name}_blood.tsv" for name in blood], **options)


def mc1(data, scan, **options):
    folder = data / "mc1" / scan
    return tracermap.pet(next(folder.glob("*_tacs.tsv")), blood=next(folder.glob("*_blood.tsv")), **options)


def last_frames(table, count):
    """The t* that leaves so many."""
    return f"{studies.read_rows(table)[-count]['frame_start']}s"


def retests(data, study, **options):
    """DV as (people, 2 scans, regions): all regions of PBR28, and the cortical ones of MC1."""
    if study == "pbr28":
        pairs = [
            [pbr28(data, f"{first.name[:-1]}{n}", **options) for n in "12"] for first in sorted(data.glob("pbr28/*_1"))
        ]
    else:
        people = [folder.name.partition("_")[0] for folder in sorted(data.glob("mc1/*_ses-test"))]
        pairs = [[mc1(data, f"{who}_ses-{when}", **options) for when in ("test", "retest")] for who in people]
    names = [name for name in by_region(pairs[0][0]) if study == "pbr28" or name.startswith("ctx")]
    return np.array([[[by_region(scan).get(name, np.nan) for name in names] for scan in pair] for pair in pairs])


def variability(values):
    return 100 * np.nanmean(np.abs(values[:, 0] - values[:, 1]) / values.mean(axis=1))
