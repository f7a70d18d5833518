"""Monte Carlo dose: its agreement with GATE, its speed at equal noise, and its time and noise on a patient's grid.

    python -m benchmarks.dose [--gate PYTHON] [--folder FOLDER]

`--gate` is a Python that has opengate, which is then run on every case, for a few minutes each. `--folder` keeps its
results for the next run. Geant4's stored doses are used too where TRACERMAP_DATA names them.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
from scipy import ndimage

import tracermap
from benchmarks import dose_cases
from benchmarks.measuring import TRACERMAP, command, table

DECAYS = 300_000
MAP = {"units": "MBq*h/mL", "no_report": True}


def read(folder, name):
    return nibabel.load(folder / f"{name}.nii.gz").get_fdata()


def compared(folder, nuclide, their_seconds=None):
    """Each region's mean against the peer's, and how many times longer the peer takes to reach our noise."""
    began = time.process_time()
    result = tracermap.dose(folder / "tia.nii.gz", ct=folder / "ct.nii.gz", nuclide=nuclide, workers=1, **MAP)
    seconds, dose, noise = time.process_time() - began, *(result.maps[n].get_fdata() for n in ("dose", "dose_sd"))
    truth, their_noise, labels, tia = (read(folder, n) for n in ("truth_dose", "truth_dose_sd", "regions", "tia"))
    row = {"case": folder.name}
    for title, where in (("source", tia > 0), ("outside", tia == 0)):
        regions = [labels == label for label in np.unique(labels[where & (labels > 0)])]
        errors = [dose[region].mean() / truth[region].mean() - 1 for region in regions]
        spreads = [np.linalg.norm(their_noise[region]) / truth[region].sum() for region in regions]
        row[f"{title}, %"] = ", ".join(f"{100 * e:+.1f}±{100 * s:.1f}" for e, s in zip(errors, spreads, strict=True))
    if their_seconds:
        for title, low, high in (("hot voxels", 0.1, 1), ("around them", 0.002, 0.1)):
            band = (dose > low * dose.max()) & (dose <= high * dose.max())
            variances = [np.mean((each[band] / dose[band]) ** 2) for each in (their_noise, noise)]
            row[f"times faster, {title}"] = variances[0] / variances[1] * their_seconds / seconds
        row["our CPU s"] = seconds
    return row


def gate_seconds(python, folder, nuclide, decays):
    words = [python, Path(__file__).with_name("gate_dose.py"), folder, *dose_cases.NUCLIDES[nuclide], decays]
    return float(subprocess.check_output(list(map(str, words)), text=True).split()[-1])


def against_gate(root, python):
    """GATE's time leaves out its start, which a run of a few decays shows."""
    for nuclide, name, make, mm in dose_cases.CASES:
        folder = root / f"{nuclide}_{name}_{mm}"
        if python and not (folder / "seconds.txt").exists():
            dose_cases.save(folder, *make(), mm)
            to_start, in_all = (gate_seconds(python, folder, nuclide, decays) for decays in (100, DECAYS))
            (folder / "seconds.txt").write_text(str(in_all - to_start))
        if (folder / "seconds.txt").exists():
            yield compared(folder, nuclide, float((folder / "seconds.txt").read_text()))


def seconds_of(words):
    """On the clock, and of the processor."""
    before = sum(os.times()[2:4])
    return command(words)[0], sum(os.times()[2:4]) - before


def on_a_patient_grid(folder):
    """The commands' times, and the noise."""
    torso, hounsfield = dose_cases.torso_with_ct()
    scans = [folder / f"scan{n}.nii.gz" for n in range(len(torso.seconds))]
    for path, values in zip(
        [*scans, folder / "ct.nii.gz"], [*np.moveaxis(torso.image, -1, 0), hounsfield], strict=True
    ):
        nibabel.save(nibabel.Nifti1Image(values.astype("f4"), torso.affine), path)
    times = ",".join(f"{seconds / 3600:g}h" for seconds in torso.seconds[:, 0])
    facts = ["--units", "Bq/mL", "--activity", "7400MBq", "--decay-corrected-to", "scan", "--times", times]
    ct, more = ["--ct", folder / "ct.nii.gz"], ["--nuclide", "I-131", "--overwrite", "-o"]
    row = {}
    for job, words in (("tia", [*scans, *facts]), ("dose", [folder / "tia", *ct])):
        times = [seconds_of([*TRACERMAP, job, *words, *more, folder / job]) for _ in range(2)]
        row[f"{job}, s"], row[f"{job}, CPU s"] = np.min(times, axis=0)
    # Two seeds show the noise without trusting the program's own figure for it.
    options = {"ct": folder / "ct.nii.gz", "nuclide": "I-131", **MAP}
    one, other = (tracermap.dose(folder / "tia/tia.nii.gz", seed=n, **options).maps["dose"].get_fdata() for n in (1, 2))
    hot = one > 0.1 * np.nanmax(one)
    around = ndimage.binary_dilation(hot, iterations=10) & ~hot & (one > 0)
    for title, where in (("hot voxels", hot), ("the 10 voxels around them", around)):
        row[f"noise in {title}, %"] = 100 * np.std(other[where] / one[where]) / np.sqrt(2)
    return [row]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gate")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    tracermap.dose(nibabel.Nifti1Image(np.ones((20, 20, 20)), np.eye(4)), nuclide="I-131", **MAP)  # loads the kernels
    with TemporaryDirectory() as temporary:
        table("Against GATE", list(against_gate(options.folder or Path(temporary), options.gate)))
        stored = sorted(Path(os.environ.get("TRACERMAP_DATA", temporary)).glob("transport/*"))
        table("Against Geant4", [compared(folder, folder.name.partition("-")[2]) for folder in stored])
        table("A 128³ study of I-131", on_a_patient_grid(Path(temporary)))


if __name__ == "__main__":
    main()
