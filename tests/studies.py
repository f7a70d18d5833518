"""Phantoms as inputs of the jobs, and the scores of their results. The benchmarks use these too."""

import csv
import json

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tracermap.pipelines.demo import exports, phantoms

SCANS = {"nuclide": "Lu-177", "activity": "7400MBq", "units": "Bq/mL", "decay_corrected_to": "scan"}
LN2 = np.log(2)


def sidecar(seconds):
    return {
        "Units": "Bq/mL",
        "TracerRadionuclide": "C11",
        "InjectionStart": 0,
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": 0,
        "FrameTimesStart": seconds[:, 0].tolist(),
        "FrameDuration": np.diff(seconds)[:, 0].tolist(),
    }


def pet_image(head, image=None):
    return nibabel.Nifti1Image(head.image if image is None else image, head.affine, extra=sidecar(head.seconds))


def curve_table(curves, seconds):
    columns = {f"r{number} [Bq/mL]": curve for number, curve in enumerate(np.transpose(curves))}
    return {"frame_start": seconds[:, 0], "frame_end": seconds[:, 1], **columns}


def frame_seconds(minutes=90):
    ends = np.cumsum(phantoms.FRAME_SECONDS)
    return np.column_stack([ends - phantoms.FRAME_SECONDS, ends])[ends <= 60 * minutes]


def cerebellum(head):
    return ndimage.binary_erosion(head.labels == head.names.index("cerebellum") + 1)


def scans(torso):
    """The arguments of `tracermap.tia`."""
    images = [nibabel.Nifti1Image(scan, torso.affine) for scan in np.moveaxis(torso.image, -1, 0)]
    return {"source": images, "times": [f"{seconds / 3600:g}h" for seconds in torso.seconds[:, 0]], **SCANS}


def save_columns(path, columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.8g", "\t", header="\t".join(columns), comments="")
    return path


def read_rows(path, separator="\t"):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=separator))


def column(rows, name):
    return np.array([np.nan if row[name] in ("n/a", "NA") else float(row[name]) for row in rows])


def save_head(head, folder, name="pet.nii"):
    folder.mkdir(parents=True, exist_ok=True)
    nibabel.save(pet_image(head), folder / name)
    (folder / "pet.json").write_text(json.dumps(sidecar(head.seconds)))
    save_columns(folder / "blood.tsv", phantoms.blood_table())
    exports.save_regions(folder / "regions.nii.gz", head)
    return folder


def save_torso(torso, folder):
    for scan in range(len(torso.seconds)):
        exports.save_dicom(folder / f"scan{scan + 1}", torso, [scan], "Lu-177", phantoms.INJECTED_MBQ, corrected=False)
    exports.save_regions(folder / "regions.nii.gz", torso)
    return folder


def drifted(head, millimetres, degrees, seed=0):
    """The frames of a head that moves steadily, so far by the end of the scan."""
    way, axis = (vector / np.linalg.norm(vector) for vector in np.random.default_rng(seed).normal(size=(2, 3)))
    centre, frames = (np.array(head.labels.shape) - 1) / 2, []
    for frame, share in zip(
        np.moveaxis(head.image, -1, 0), head.seconds.mean(axis=1) / head.seconds[-1].mean(), strict=True
    ):
        turn = Rotation.from_rotvec(axis * np.radians(degrees) * share).as_matrix()
        frames.append(ndimage.affine_transform(frame, turn, centre - turn @ centre + way * millimetres / 2.5 * share))
    return np.stack(frames, axis=-1)


def score(phantom, result, name, truth=None):
    """Percent errors away from the rim. A voxel without a value counts as 100% wrong."""
    truth, value = phantom.truth if truth is None else truth, np.nan_to_num(result.maps[name].get_fdata())
    inside = ndimage.binary_erosion(phantom.labels > 0, iterations=2)

    def bias(where):
        return 100 * (value[where].mean() / truth[where].mean() - 1)

    figures = {
        "rmse": 100 * np.sqrt(np.mean((value[inside] / truth[inside] - 1) ** 2)),
        "regional bias": np.mean([abs(bias(inside & (phantom.labels == n))) for n in range(1, len(phantom.names))]),
        "lesion bias": bias(phantom.labels == len(phantom.names)),
    }
    if f"{name}_sd" in result.maps:
        figures["coverage"] = 100 * np.mean((np.abs(value - truth) < 2 * result.maps[f"{name}_sd"].get_fdata())[inside])
    return figures


def probe_hours(points):
    return np.r_[np.linspace(0, 54, points - 1), 160]


def probe_study(points, count, seed, floor=0.0):
    """I-131 whole-body curves with 5% noise, every second one bi-exponential: the table, the classes and TIAc."""
    rng, hours, bi = np.random.default_rng(seed), probe_hours(points), np.arange(count) % 2 == 1
    mono, fast, slow, share = np.exp(
        rng.uniform(np.log([7.6, 7, 60, 0.02]), np.log([28.2, 20, 192, 0.3]), (count, 4))
    ).T
    lives, shares = np.array([np.where(bi, fast, mono), slow]), np.array([1 - bi * share, bi * share])
    exact = np.sum(shares * 0.5 ** (hours[:, None, None] / lives), axis=1)
    readings = rng.normal(exact, np.hypot(0.05 * exact, floor))
    return fraction_table(hours, readings), bi, np.sum(shares * lives, axis=0) / LN2


def fraction_table(hours, readings):
    return {"time [h]": hours} | {
        f"p{n} [FIA]": curve for n, curve in enumerate(np.reshape(readings, (len(hours), -1)).T)
    }


def score_probes(rows, bi, truth):
    error = 100 * (column(rows, "tiac_h") / truth - 1)
    return {
        "class": 100 * np.mean([(row["model"] == "bi") == is_bi for row, is_bi in zip(rows, bi, strict=True)]),
        "iqr": np.ptp(np.nanpercentile(error, [25, 75])),
        "rmse": np.sqrt(np.nanmean(error**2)),
        "worst": np.nanmax(np.abs(error)),
        "coverage": 100 * np.mean(np.abs(error) / 100 * truth < 2 * column(rows, "tiac_sd_h")),
    }
