"""Every kind of page, driven in one real browser."""

import re
import shutil
from collections import Counter
from datetime import datetime, timedelta

import nibabel
import numpy as np
import pytest

import tracermap
from tests import bodies, studies
from tests.pages import MARKUP, Reader, numbers, squeezed
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.report import scene

KINDS = ["pet", "tia", "dose", "ward", "table", "group", "body", "anatomy"]
LABEL = f"L7 {MARKUP}"
HOURS, INJECTED = np.array([1.0, 6, 22, 30, 46]), datetime(2024, 3, 4, 10)


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("pdftotext")):
        pytest.skip("Chromium or poppler is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


def ward_sheet(names, half_lives):
    rows = [(name, hours, life) for name, life in zip(names, half_lives, strict=True) for hours in HOURS.tolist()]
    return {
        "patient": [name for name, _, _ in rows],
        "date": [f"{INJECTED + timedelta(hours=hours):%Y-%m-%d %H:%M}" for _, hours, _ in rows],
        "dose rate [uSv/h]": [round(160 * 0.5 ** (hours / life), 2) for _, hours, life in rows],
    }


def cohort(root, half_lives):
    """Ward patients, of whom the second has a warning, since its readings end early."""
    root.mkdir()
    for number, life in enumerate(half_lives, start=1):
        hours = HOURS / (8 if number == 2 else 1)
        studies.save_columns(root / f"{number}.tsv", {"time [h]": hours, "whole body [FIA]": 0.5 ** (hours / life)})
    lines = [f"sub-{number}\t{number}.tsv\n" for number in range(1, len(half_lives) + 1)]
    (root / "manifest.tsv").write_text("participant_id\tscan\n" + "".join(lines))
    tracermap.bids(root / "manifest.tsv", root / "out", nuclide="I-131", method="mono")
    tracermap.bids(root / "manifest.tsv", root / "out", "group", label=LABEL)
    return root / "out/group.html"


@pytest.fixture(scope="module")
def report(head, torso, tmp_path_factory):
    """Makes each kind of result when it is first asked for, and gives the path of its page."""
    root = tmp_path_factory.mktemp("reports")

    def pet(out):
        studies.save_head(head, root)
        (root / "regions.tsv").write_text(f"index\tname\n1\t{MARKUP}\n6\tlesion\n")
        files = {"blood": root / "blood.tsv", "regions": root / "regions.nii.gz"}
        tracermap.pet(root / "pet.nii", out, **files, reference="5", motion="on", label=LABEL)

    def table(out):
        curves = phantoms.frame_curves(np.linspace([0.2, 0.1, 0.02, 0.03], [0.3, 0.1, 0.06, 0.03], 30), head.seconds)
        tracermap.pet(studies.curve_table(curves, head.seconds), out, reference="r0", method="srtm", label=LABEL)

    def ward(out):
        sheet = ward_sheet([MARKUP, *(f"Patient {n}" for n in range(2, 31))], np.linspace(12, 26.5, 30))
        given = {"injected_at": f"{INJECTED:%Y-%m-%d %H:%M}", "release_limit": "20uSv/h", "label": LABEL}
        tracermap.tia(sheet, out, nuclide="I-131", method="mono", **given)

    def body(out):
        tracermap.pet(bodies.trunk()[0], out, blood="auto", plasma_ratio=1.1, method="patlak", label=LABEL)

    def anatomy(out):
        person = bodies.head()
        drawn = {"anat": person.mr, "regions": person.labels, "resolution": "7mm", "motion": "off"}
        tracermap.pet(person.pet, out, blood=bodies.blood_table(), method="ma1", **drawn, label=LABEL)

    makers = {
        "body": body,
        "anatomy": anatomy,
        "pet": pet,
        "table": table,
        "ward": ward,
        "tia": lambda out: tracermap.tia(**studies.scans(torso), out=out, regions=torso.labels, label=LABEL),
        "dose": lambda out: tracermap.dose(
            made("tia").parent, out, method="local", alpha_beta="2.6Gy", repair_half_time="2.8h"
        ),
        "group": lambda out: cohort(out, [15, 16, 15.5, 16.5, 14.5, 40]),
    }

    def made(kind):
        if not (root / kind).exists():
            makers[kind](root / kind)
        return root / kind / ("out/group.html" if kind == "group" else "report.html")

    return made


def volume(page, name):
    return nibabel.load(page.with_name(f"{name}.nii.gz")).get_fdata()


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_keeps_text_as_text_and_prints_whole(kind, report, browser, tmp_path):
    assert MARKUP not in report(kind).read_text("utf-8")
    with Reader(browser, report(kind)) as reader:
        assert reader.page.title().startswith(LABEL) and LABEL in reader.text("h1")
        assert reader.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not reader.page.evaluate("[...document.images].some(image => !image.naturalWidth)")
        ticks = "plots => plots.map(plot => ['.x', '.y'].map(axis => plot.querySelectorAll(axis).length))"
        assert np.min(reader.page.locator(".charts svg").evaluate_all(ticks)) >= 2
        texts = (
            reader.cells()
            + reader.page.locator(":not(.without-viewer) > figure .legend span, .charts figcaption").all_text_contents()
        )
        bars = reader.page.locator(".gallery .bar text").all_text_contents()
        time = re.search(r"run (.* UTC)", reader.text("header"))[1]
        pages = reader.printed(tmp_path / "page.pdf")
        # At the width of A4 within its margins, nothing reaches past the edge.
        reader.page.emulate_media(media="print")
        reader.page.set_viewport_size({"width": 703, "height": 900})
        assert reader.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert all(squeezed(LABEL) in page and squeezed(time) in page for page in pages)
    whole = "".join(pages)
    assert not [text for text, count in Counter(map(squeezed, texts + bars)).items() if whole.count(text) < count]


@pytest.mark.parametrize(("kind", "main"), [("pet", "dv"), ("tia", "tiac"), ("dose", "dose")])
def test_a_clicked_voxel_has_the_values_of_the_files(kind, main, report, browser):
    page, rng = report(kind), np.random.default_rng(1)
    names = {file.name.removesuffix(".nii.gz") for file in page.parent.glob("*.nii.gz")}
    maps, affine = {name: volume(page, name) for name in names}, nibabel.load(page.with_name(f"{main}.nii.gz")).affine
    statuses = volume(report("tia") if kind == "dose" else page, "status")
    with Reader(browser, page) as reader:
        for plane in ("axial", "coronal", "sagittal"):
            shown, voxel = reader.click(plane, *rng.uniform(0.4, 0.6, 2)), reader.voxel()
            assert numbers(shown["position"]) == pytest.approx(nibabel.affines.apply_affine(affine, voxel), abs=0.06)
            for name in {name.removesuffix("_sd") for name in names} - {"status", "model"}:
                value, *rest = numbers(shown[name]) or [0]
                assert value == pytest.approx(np.nan_to_num(maps[name][voxel]), rel=6e-4), name
                if f"{name}_sd" in maps and value:
                    assert rest[0] == pytest.approx(maps[f"{name}_sd"][voxel], rel=0.01), name
            assert (shown["status"] == "fitted") == (statuses[voxel] == 0)
        if kind != "pet":
            reader.click("maximum", 0.4, 0.45)
            i, j, k = reader.voxel()
            assert maps[main][i, j, k] == pytest.approx(np.nanmax(maps[main][i, :, k]), rel=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_patients_right_is_on_the_left_however_the_file_is_stored(seed, browser, tmp_path):
    rng, tia = np.random.default_rng(seed), np.ones((8, 10, 12), "f4")
    tia[4:] += 1  # right
    tia[:, 5:] += 2  # anterior
    tia[..., 6:] += 4  # superior
    turn = np.column_stack([np.roll(range(3), seed), rng.choice([-1, 1], 3)])
    stored = nibabel.Nifti1Image(tia, np.diag([3, 4, 5, 1])).as_reoriented(turn)
    result = tracermap.dose(stored, tmp_path / "out", units="MBq*h/mL", nuclide="Lu-177", method="local")
    unit = result.maps["dose"].get_fdata().min()
    with Reader(browser, tmp_path / "out/report.html") as reader:
        for plane, sides, steps in (("axial", "RL", (1, 2)), ("coronal", "RL", (1, 4)), ("sagittal", "AP", (2, 4))):
            places = [(0.2, 0.2), (0.8, 0.2), (0.2, 0.8)]
            corner, across, down = (numbers(reader.click(plane, *at)["dose"])[0] / unit for at in places)
            assert (corner - across, corner - down) == pytest.approx(steps, abs=0.01)
            assert reader.page.locator(f"[data-plane={plane}] ~ b").all_text_contents() == list(sides)
        # What is drawn lies the same way, in the viewer and in the still pictures.
        brightness = """pictures => pictures.map(picture => {
            const pen = new OffscreenCanvas(10, 10).getContext("2d", {willReadFrequently: true});
            pen.drawImage(picture, 0, 0, 10, 10);
            return [[1, 1], [8, 1], [1, 8]].map(at => pen.getImageData(...at, 1, 1).data.reduce((a, b) => a + b));
        })"""
        reader.page.uncheck("[name=crosshair]")
        reader.page.select_option("[name=scale]", label="grey")
        corner, across, down = np.transpose(reader.page.locator("canvas, .gallery img").evaluate_all(brightness))
        assert len(corner) == 7 and np.all(corner > across) and np.all(corner > down)


def test_the_keyboard_the_window_and_a_tables_row_steer_the_viewer(report, browser, head):
    with Reader(browser, report("pet")) as reader:
        start = np.array(numbers(reader.click("axial", 0.5, 0.5)["position"]))
        for key in ("ArrowLeft", "ArrowUp", "PageUp"):
            reader.page.keyboard.press(key)
        assert numbers(reader.readout()["position"]) - start == pytest.approx([2.5] * 3, abs=0.11)

        reader.page.fill("[name=high]", "5")
        reader.page.press("[name=high]", "Enter")
        greatest = np.nanmax(volume(report("pet"), "dv"))
        assert "≥ 5" in reader.text(".viewer .scale") and f"up to {greatest:.3g} mL/cm³" in reader.text(".scale-title")
        reader.page.click("[name=full]")
        assert "≥" not in reader.text(".viewer .scale") and "saturates" not in reader.text(".scale-title")

        reader.page.get_by_role("button", name="lesion").first.click()
        assert reader.readout()["region"] == "lesion" and head.labels[reader.voxel()] == 6
        reader.page.keyboard.press("m")
        assert reader.text(".scale-title").startswith("Standard deviation of DV")
        reader.page.get_by_role("button", name=MARKUP).first.click()
        assert reader.readout()["region"] == MARKUP and reader.page.title() != "run"


def test_a_pet_voxel_shows_its_own_curve_and_a_fit_that_follows_its_tissue(report, browser, head):
    with Reader(browser, report("pet")) as reader:
        for name in ("lesion", MARKUP):
            reader.page.select_option("[name=region]", label=name)
            (measured, fitted), own = reader.curves(), head.image[reader.voxel()] / 1000
            assert measured[:, 0] == pytest.approx(head.seconds.mean(axis=1) / 60, rel=1e-3)
            assert measured[:, 1] == pytest.approx(own, rel=0.03, abs=0.02 * float(own.max()))
            assert np.abs(np.mean(fitted[10:, 1] / own[10:]) - 1) < 0.04


def test_a_therapy_voxels_fitted_curve_holds_its_tia(report, browser):
    with Reader(browser, report("tia")) as reader:
        (measured, fitted), voxel = reader.curves(), reader.voxel()
    expected = np.interp(measured[:, 0], *fitted.T)
    misfits = (measured[:, 1] - expected) / (2 * np.sqrt(expected))  # in deviations of the phantom's noise, in kBq/mL
    assert np.sqrt(np.mean(misfits**2)) < 1.5
    (before, higher), (end, lower) = fitted[-2:]
    integral = np.trapezoid(fitted[:, 1], fitted[:, 0]) + lower * (end - before) / np.log(higher / lower)
    assert integral / 1000 == pytest.approx(volume(report("tia"), "tia")[voxel], rel=0.03)


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("body", ["The voxels used", "Whole blood in the image", "maximum"]),
        ("anatomy", ["contours of the PET", "DV, corrected (mL/cm³)", "Motion: off"]),
    ],
)
def test_what_a_pet_run_used_has_its_place(kind, texts, report, browser):
    with Reader(browser, report(kind)) as reader:
        assert all(text in reader.text() for text in texts)
        assert reader.text("[name=backdrop] :checked") == ("Anatomy" if kind == "anatomy" else "Summed image")


def test_without_scripts_the_maps_still_show(report, browser):
    with Reader(browser, report("dose"), scripts=False) as reader:
        assert not reader.page.locator(".viewer").is_visible()
        assert all(reader.page.locator(f".without-viewer {part}").first.is_visible() for part in ("img", ".bar"))
        greatest = numbers(reader.text(".without-viewer small"))[0]
        assert greatest == pytest.approx(np.nanmax(volume(report("dose"), "dose")), rel=0.005)
        assert "leaves out" in reader.text("#s1") and "Mean dose, corrected (Gy)" in reader.text("#s1")


def test_a_large_image_is_thinned_to_its_room_and_says_so(report, browser, monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "_USUAL_BYTES", 40_000)
    tracermap.load(report("pet").parent).save(tmp_path / "out")
    with Reader(browser, tmp_path / "out/report.html") as reader:
        shown = reader.click("coronal", 0.35, 0.4)
        assert numbers(shown["dv"])[0] == pytest.approx(volume(report("pet"), "dv")[reader.voxel()], rel=1e-3)
        assert "one voxel of every" in reader.text(".viewer")


def test_the_ward_sees_its_own_units_dates_and_release(report, browser):
    with Reader(browser, report("ward")) as reader:
        chart = reader.page.locator(".charts figure", has_text="Patient 9").first.text_content()
        cells = reader.cells()
    # With a half-life of 16 h, 160 µSv/h falls to 20 in 48 h.
    assert all(words in chart for words in ("Reading (µSv/h)", "Log scale", "6 Mar", "48.0", "2024-03-06 10:00"))
    assert {"2024-03-05 08:00", f"{160 * 0.5 ** (22 / 16):.2f} µSv/h"} <= set(cells)


def test_the_group_carries_its_runs_warnings_and_links_to_them(report, browser):
    with Reader(browser, report("group")) as reader:
        banner = reader.text(".banner.attention")
        assert "sub-6 is an outlier" in banner and "sub-2: Over half" in banner
        assert reader.page.locator(".charts svg .y").all_text_contents() == [f"sub-{n}" for n in range(1, 7)]
        settings = reader.text("#methods")
        assert "I-131" in settings and not any(name in settings for name in ("motion", "register", "faulty"))
        for number in (2, 6):
            reader.page.get_by_role("link", name=f"sub-{number}").click()
            assert f"sub-{number}" in reader.text("h1")
            reader.page.go_back()


def test_a_small_group_is_not_cleared_of_outliers(browser, tmp_path):
    with Reader(browser, cohort(tmp_path / "cohort", [15])) as reader:
        assert "Outliers: could not run" in reader.text(".banner.incomplete")
        assert "is an outlier if" not in reader.text("#methods")


@pytest.mark.parametrize(("kind", "part"), [("pet", "img"), ("ward", "svg")])
def test_a_loaded_result_shows_itself_in_a_notebook(kind, part, report, browser, tmp_path):
    fragment = tracermap.load(report(kind).parent)._repr_html_()
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><h1 id="own">Notes</h1>{fragment}', "utf-8")
    with Reader(browser, tmp_path / "notebook.html", scripts=False) as reader:
        assert LABEL in reader.text(".tracermap h1") and MARKUP in reader.cells() and len(fragment) < 1e6
        assert reader.page.locator(part).first.is_visible() and reader.page.locator(".banner").is_visible()
