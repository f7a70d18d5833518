"""A short run is mostly imports, so the command must not load the libraries that its job has no use for."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import studies
from tracermap.pipelines.demo import phantoms

IMAGES = Path(__file__).parents[1] / "test_images"
COMMAND = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from tracermap.pipelines.interface.cli import main
main()
"""
NEVER = {"pydicom", "SimpleITK", "sklearn", "dask", "jinja2", "numpy.f2py.f2py2e"}


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        (["pet", "tacs.tsv", "--blood", "blood.tsv", "--method", "logan", "--no-report"], {"nibabel"}),
        (["tia", "curve.tsv", "--nuclide", "Lu-177", "--method", "mono", "--no-report"], {"nibabel", "scipy.optimize"}),
        (["convert", IMAGES / "bids.nii"], {"numba", "scipy.fft"}),
    ],
)
def test_only_what_a_job_needs_is_imported(words, unneeded, tmp_path):
    seconds = studies.frame_seconds()
    curve = phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1]]), seconds)
    studies.save_columns(tmp_path / "tacs.tsv", studies.curve_table(curve, seconds))
    studies.save_columns(tmp_path / "blood.tsv", phantoms.blood_table())
    studies.save_columns(tmp_path / "curve.tsv", {"time [h]": [4, 24], "kidney [FIA]": [0.02, 0.01]})
    command = [sys.executable, "-c", COMMAND, *words, "--quiet", "-o", "out.nii"]
    run = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert not (NEVER | unneeded) & {*run.stdout.split()}
