"""Every method and reader, beside the peers, in one run: python -m benchmarks.speed"""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np
import pydicom

import tracermap
from benchmarks import baselines
from benchmarks.measuring import TRACERMAP, best, command, cpu_seconds, table
from test_images.exports import classic, save
from tests import studies
from tracermap.dosimetry.registry import THERAPY_MODELS
from tracermap.kinetics import InputKind
from tracermap.kinetics.registry import PET_MODELS
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.engine.mapping import fit_image

SIZES = {
    "small": ((56, 56, 36), (64, 64, 48)),
    "typical": ((128, 128, 63), (128, 128, 128)),
    "ten times": ((256, 256, 158), (256, 256, 320)),
}
PET, THERAPY = PET_MODELS.built_in, THERAPY_MODELS.built_in
HOURS = (4, 24, 96, 168)


def prepare(folder, size):
    """Both studies as files. Every voxel of the PET image is fitted, the air included."""
    head, torso = phantoms.head(SIZES[size][0], seed=11), phantoms.torso(SIZES[size][1], seed=11, shift_mm=10)
    head.image[...] += np.random.default_rng(0).standard_normal(head.image.T.shape, "f4").T * 5
    studies.save_head(head, folder)
    studies.save_head(head, folder, "pet.nii.gz")
    save_like_a_scanner(folder / "dicom", head)
    nibabel.save(nibabel.Nifti1Image(np.ones(head.labels.shape, "u1"), head.affine), folder / "all.nii")
    for number, scan in enumerate(studies.scans(torso)["source"]):
        nibabel.save(scan, folder / f"scan{number}.nii")
    return head, torso


def save_like_a_scanner(folder, head):
    """Scanners' headers hold hundreds of private elements, and passing over them is much of the reading."""
    private = pydicom.Dataset()
    for element in range(250):
        private.private_block(0x0019, "BENCHMARK", create=True).add_new(element, "LO", f"value {element}")
    files = classic(head.image.T, affine=head.affine, start=head.seconds[:, 0], duration=np.diff(head.seconds)[:, 0])
    for index, dataset in enumerate(files, start=1):
        dataset.update(private)
        dataset.ImageIndex = index
    save(files, folder)


def pet_options(folder, method):
    given = {"blood": folder / "blood.tsv"} if InputKind.PLASMA in PET_MODELS.load(method).inputs else {}
    given = given or {"reference": f"{folder}/regions.nii.gz:cerebellum"}
    return given | {"method": method, "mask": folder / "all.nii"}


def tia_options(method):
    return {"times": ",".join(f"{h}h" for h in HOURS), "method": method, **studies.SCANS, "activity": "74GBq"}


def run_cli(job, sources, folder, options, *more, **environment):
    words = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    return command(
        [*TRACERMAP, job, *sources, *words, *more, "-o", folder / job, "--overwrite"], env=os.environ | environment
    )


def fitting_rate(job):
    """Voxels per CPU-second of the step that maps the prepared model over the image, and of the whole call."""
    rates = []

    def timed(image, *arguments):
        rates.append(np.count_nonzero(image.mask) / cpu_seconds(partial(fit_image, image, *arguments)))
        rates.append(np.count_nonzero(image.mask))
        return fit_image(image, *arguments)

    caller = {"pet": "pet.job", "tia": "tia.image"}[job.func.__name__]
    with mock.patch(f"tracermap.pipelines.{caller}.fit_image", timed):
        job(workers=1, memory="8GB")
    return rates[0], rates[1] / cpu_seconds(partial(job, workers=1, memory="8GB"), 2)


def jobs(folder, size):
    scans, rows = [folder / f"scan{n}.nii" for n in range(len(HOURS))], []
    runs = [("pet", method, [folder / "pet.nii"], pet_options(folder, method)) for method in PET]
    runs += [("tia", method, scans, tia_options(method)) for method in THERAPY if method != "ml-paper"]
    for job, method, sources, options in runs:
        api = best(partial(getattr(tracermap, job), sources, **options), 2 if size == "small" else 1)
        seconds, megabytes = run_cli(job, sources, folder, options, "--no-report")
        rows.append(
            {"job": f"{job} {method}", f"{size}: command s": seconds, f"{size}: API s": api, f"{size}: MB": megabytes}
        )
    return rows


def readers(folder, size):
    sources = {"NIfTI": folder / "pet.nii", "gzipped NIfTI": folder / "pet.nii.gz", "DICOM": folder / "dicom"}
    sources["zipped DICOM"] = Path(shutil.make_archive(folder / "dicom", "zip", folder / "dicom"))
    if size == "small":
        shutil.copytree(folder / "dicom", folder / "rle")
        for path in (folder / "rle").iterdir():
            (dataset := pydicom.dcmread(path)).compress(pydicom.uid.RLELossless)
            dataset.save_as(path)
        sources["RLE DICOM"] = folder / "rle"
    rows = []
    for name, source in sources.items():
        seconds, megabytes = command([*TRACERMAP, "convert", source, "-o", folder / "converted.nii", "--overwrite"])
        api = best(partial(tracermap.load, source), 2)
        rows.append({"reader": name, f"{size}: command s": seconds, f"{size}: API s": api, f"{size}: MB": megabytes})
    return rows


def in_memory(folder, head, torso, peers):
    curves, readings = head.image[head.labels > 0][:5000], torso.image[torso.labels > 1][:5000]
    plasma = phantoms.plasma(head.seconds.mean(axis=1) / 60)
    np.savez(
        folder / "study.npz",
        image=head.image,
        seconds=head.seconds,
        plasma=plasma,
        curves=curves,
        readings=readings,
        hours=np.array(HOURS, float),
    )
    studies.save_columns(folder / "plasma.tsv", {"time": head.seconds.mean(axis=1) / 60, "activity": plasma})
    others = {name: baselines.peer_rate(peers, name, folder) for name in ("petpal", "niftypad", "pytheranostics")}
    fine = phantoms.plasma(np.arange(0, 90, 1 / 12))
    others["scipy 2tcm"] = 30 / cpu_seconds(partial(baselines.scipy_two_tissue, head.seconds, fine, curves[:30]), 1)
    others["scipy fits"] = 100 / cpu_seconds(partial(baselines.scipy_exponentials, np.array(HOURS), readings[:100]), 1)
    against = {
        "srtm": "niftypad",
        "srtm2": "niftypad",
        "1tcm": "scipy 2tcm",
        "2tcm": "scipy 2tcm",
        "bi": "pytheranostics",
    }
    image = studies.pet_image(head, np.asfortranarray(head.image))
    calls = {m: partial(tracermap.pet, image, **pet_options(folder, m) | {"t_star": "35min"}) for m in PET}
    calls |= {
        m: partial(tracermap.tia, **studies.scans(torso), method=m, register="off") for m in THERAPY if m != "ml-paper"
    }
    rows = []
    for method, call in calls.items():
        (fitting, whole), peer = fitting_rate(call), against.get(method, "petpal" if method in PET else "scipy fits")
        rows.append({"method": method, "fit": fitting, "whole call": whole, "peer": peer, "its rate": others[peer]})
        rows[-1] |= {"fit ratio": fitting / others[peer], "call ratio": whole / others[peer]}
    table("In memory: voxels per CPU-second", rows)
    return others["scipy fits"]


def commands(folder, torso, peers, scipy_rate):
    def pet(method, *more, **environment):
        return run_cli("pet", [folder / "pet.nii"], folder, pet_options(folder, method), *more, **environment)[0]

    def row(work, ours, peer="", theirs=None):
        return {"work": work, "seconds": ours} | (
            {"peer": peer, "its seconds": theirs, "ratio": theirs / ours} if peer else {}
        )

    words = [
        "graphical-analysis",
        "-i",
        folder / "plasma.tsv",
        "-p",
        folder / "pet.nii",
        "-o",
        folder,
        "-f",
        "x",
        "-t",
        30,
        "-m",
        "logan",
    ]
    petpal = min(command([peers / "petpal/bin/petpal-parametric-image", *words])[0] for _ in range(2))
    rows = [
        row(f"pet {m}", min(pet(m, "--no-report") for _ in range(3)), "PETPAL's Logan", petpal)
        for m in ("pooled", "guo")
    ]
    rows.append(row("pet pooled with its report", min(pet("pooled") for _ in range(2))))
    rows.append(
        row(
            "pet pooled, first run after installing",
            pet("pooled", "--no-report", NUMBA_CACHE_DIR=str(folder / "numba")),
        )
    )
    scans = [folder / f"scan{n}.nii" for n in range(len(HOURS))]
    tia = run_cli("tia", scans, folder, tia_options("ml"), TRACERMAP_CACHE=str(folder / "untrained"))[0]
    rows.append(row("tia ml, new schedule", tia, "scipy, each body voxel", np.count_nonzero(torso.labels) / scipy_rate))
    rows.append(row("dose", run_cli("dose", [folder / "tia"], folder, {})[0]))
    tracermap.tacs(folder / "pet.nii", folder / "tacs.tsv", regions=folder / "regions.nii.gz")
    rows.append(
        row(
            "pet on a table",
            min(run_cli("pet", [folder / "tacs.tsv"], folder, {"blood": folder / "blood.tsv"})[0] for _ in range(3)),
        )
    )
    studies.save_columns(folder / "probes.tsv", studies.probe_study(6, 2000, 0)[0])
    rows.append(
        row("tia on 2,000 probe curves", run_cli("tia", [folder / "probes.tsv"], folder, {"nuclide": "I-131"})[0])
    )
    rows.append(row("--help", min(command([*TRACERMAP, "--help"])[0] for _ in range(5))))
    dicom = folder / "dicom"
    ours = best(partial(tracermap.load, dicom))
    rows.append(row("read DICOM", ours, "pydicom loop", best(partial(baselines.pydicom_loop, dicom), 2)))
    rows.append(row("read DICOM", ours, "SimpleITK", best(partial(baselines.simpleitk_series, dicom), 2)))
    rows.append(row("read DICOM", ours, "dcm2niix", command([peers / "others/bin/dcm2niix", "-o", folder, dicom])[0]))
    table("Typical size, wall clock", rows)


def side_by_side(tables):
    return [
        {key: value for row in rows for key, value in row.items()}
        for rows in zip(*(t + [{}] * (len(tables[0]) - len(t)) for t in tables), strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="where the peers are installed")
    parser.add_argument("--python", nargs="*", default=[], help="interpreters for 3.11 and 3.12, if uv finds none")
    arguments = parser.parse_args()
    baselines.install(peers := arguments.peers.absolute(), arguments.python)
    job_tables, reader_tables = [], []
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as name:
            head, torso = prepare(folder := Path(name), size)
            if size == "typical":
                commands(folder, torso, peers, in_memory(folder, head, torso, peers))
            del head, torso
            job_tables.append(jobs(folder, size))
            reader_tables.append(readers(folder, size))
    table("Every method, without the report", side_by_side(job_tables))
    table("Every reader", side_by_side(reader_tables))


if __name__ == "__main__":
    main()
