"""The open peers, and plain NumPy, SciPy, pydicom or SimpleITK where there is none."""

import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from scipy.optimize import curve_fit

from benchmarks.measuring import one_thread

ENVIRONMENTS = {
    "petpal": ("3.12", "petpal==0.7.1 antspyx==0.6.3 numba==0.68.1 numpy==2.3.5 scipy==1.15.3"),
    "others": ("3.11", "niftypad==2.0.0 pytheranostics==0.1 dcm2niix"),
}


def install(folder, pythons):
    """Each peer's environment, made once. `pythons` may name interpreters that uv would not find."""
    for name, (version, packages) in ENVIRONMENTS.items():
        if not (folder / name / "installed").exists():
            uv, python = [sys.executable, "-m", "uv", "--quiet"], next((p for p in pythons if version in p), version)
            subprocess.run([*uv, "venv", "--clear", "--python", python, folder / name], check=True)
            subprocess.run([*uv, "pip", "install", "--python", folder / name, *packages.split()], check=True)
            (folder / name / "installed").touch()


def peer_rate(peers, name, study):
    """Curves per CPU-second."""
    python = peers / ("petpal" if name == "petpal" else "others") / "bin/python"
    words = [python, Path(__file__).with_name("peers.py"), name, study]
    return float(subprocess.run(words, capture_output=True, text=True, check=True, env=one_thread()).stdout.split()[-1])


def pydicom_loop(folder):
    files = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda file: file.ImageIndex)
    return np.array([file.pixel_array * np.float32(file.RescaleSlope) for file in files])


def simpleitk_series(folder):
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), sitk.sitkFloat32)


def scipy_exponentials(hours, curves):
    """A mono-exponential and an uptake fit for each row, as choosing by AICc needs."""
    shapes = [
        (lambda t, a, slow: a * np.exp(-slow * t), [1, 0.01]),
        (lambda t, a, slow, fast: a * (np.exp(-slow * t) - np.exp(-fast * t)), [1, 0.01, 0.5]),
    ]
    for curve in curves:
        for shape, start in shapes:
            with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
                curve_fit(shape, hours, curve / curve.max(), start, bounds=(0.0043, np.inf))


def scipy_two_tissue(seconds, plasma, curves):
    """`plasma` is sampled every 5 s."""
    minutes = np.arange(len(plasma)) / 12

    def model(mid, a, slow, b, fast):
        response = a * np.exp(-slow * minutes) + b * np.exp(-fast * minutes)
        return np.interp(mid, minutes, np.convolve(plasma, response)[: len(minutes)] / 12)

    for curve in curves:
        with suppress(RuntimeError):
            curve_fit(model, seconds.mean(axis=1) / 60, curve, [0.05, 0.02, 0.2, 0.2], bounds=(0, 3))
