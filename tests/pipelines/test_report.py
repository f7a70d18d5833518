import base64
import html
import io
import json
import os
import re
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
from PIL import Image

import tracermap
from tests import studies
from tracermap.imaging.grid import Grid
from tracermap.imaging.voxels import InMemory
from tracermap.kinetics import Quantity
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.report.slices import Slicer
from tracermap.pipelines.results.maps import Map, View

MARKUP = "<img src=x onerror=document.title='run'>"
PROBE = """<script>addEventListener("load", () => {
const slider = document.querySelector("input"), top = () => slider.parentNode.querySelector("img").offsetTop;
let steps = null;
if (slider) {
  const before = top();
  slider.value = 0;
  slider.dispatchEvent(new Event("input", {bubbles: true}));
  steps = top() > before;
}
document.body.textContent = JSON.stringify({title: document.title, steps,
  broken: [...document.images].filter(i => !i.naturalWidth).length,
  overflows: document.documentElement.scrollWidth > innerWidth, text: document.body.innerText});
})</script>"""


@pytest.fixture(scope="module")
def reports(head, torso, tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    studies.save_head(head, root)
    (root / "regions.tsv").write_text(f"index\tname\n1\t{MARKUP}\n")
    tracermap.pet(
        root / "pet.nii",
        root / "pet",
        blood=root / "blood.tsv",
        regions=root / "regions.nii.gz",
        reference="5",
        motion="on",
    )
    tracermap.dose(
        tracermap.tia(**studies.scans(torso), out=root / "tia", regions=torso.labels),
        root / "dose",
        regions=torso.labels,
    )
    table = studies.probe_study(6, 2000, 0)[0]
    tracermap.tia({f"{MARKUP} [FIA]": table["p0 [FIA]"]} | table, root / "probes", nuclide="I-131")
    curves = phantoms.frame_curves(np.linspace([0.2, 0.1, 0.02, 0.03], [0.3, 0.1, 0.06, 0.03], 100), head.seconds)
    tracermap.pet(studies.curve_table(curves, head.seconds), root / "table", reference="r0", method="srtm")
    return root


SECTIONS = {
    "pet": ["Maps", "Blood", "Parent fraction", "Fits", "Logan's plot", "Uncertainty", "Head motion", "Status", MARKUP],
    "tia": ["Maps", "Curves", "Other fits", "Registration", "Class of curve"],
    "dose": ["Without a CT", "Dose-volume histograms"],
    "probes": ["Of 2001 curves", MARKUP],
    "table": ["88 more", "r99"],
}


@pytest.mark.parametrize("name", SECTIONS)
def test_a_report_is_small_self_contained_and_escaped(reports, name):
    page = (reports / name / "report.html").read_text("utf-8")
    assert len(page) < 10e6 and MARKUP not in page and not re.search(r'(src|href)="(?!data:|#)', page)
    assert all(words in html.unescape(page) for words in SECTIONS[name])


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("name", SECTIONS)
def test_in_a_browser(reports, name, tmp_path):
    (tmp_path / "page.html").write_text((reports / name / "report.html").read_text("utf-8") + PROBE, "utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"] != "run" and not seen["broken"] and not seen["overflows"] and seen["steps"] is not False
    assert all(words in seen["text"] for words in SECTIONS[name])


@pytest.mark.parametrize("seed", range(6))
def test_the_patients_right_is_on_the_left_of_the_picture_however_the_file_is_stored(seed):
    rng, values = np.random.default_rng(seed), np.ones((8, 10, 12), "f4")
    values[4:, 5:, 6:] = 2  # right, anterior and superior
    stored = nibabel.Nifti1Image(values, np.eye(4)).as_reoriented(
        np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    )
    volume = stored.get_fdata().T
    grid = Grid(volume.shape, stored.affine)
    slicer = Slicer(View.around(grid, volume > 0), {})
    for plane in slicer.map(Map(Quantity("a", "1", "A"), grid, InMemory(volume[None]))).planes:
        pixels = np.array(Image.open(io.BytesIO(base64.b64decode(plane.picture))))
        last = np.split(pixels, plane.count)[-1]
        assert plane.sides[0] in "RA" and last[0, 0] > last[0, -1] == last[-1, 0]
