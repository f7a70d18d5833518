"""What a user judges a fit by: `aic`, `voxels_fitted`, and the tables of fits and stability."""

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
CLEAN = phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1], [0.25, 0.14, 0.05, 0.025]]), SECONDS)
NOISY = CLEAN * np.random.default_rng(0).normal(1, 0.01, CLEAN.shape)
BLOOD = {"blood": phantoms.blood_table(), "delay": "0s", "blood_volume": 0}


def table(curves=NOISY):
    return {
        "frame_start": SECONDS[:, 0],
        "frame_end": SECONDS[:, 1],
        "007 [Bq/mL]": curves[:, 0],
        "1e3 [Bq/mL]": curves[:, 1],
    }


def image(slices):
    return nibabel.Nifti1Image(np.tile(slices, (4, 4, 1, 1)).astype("f4"), np.eye(4), extra=studies.sidecar(SECONDS))


def at(result, end, name):
    return [row[name] for row in result.tables["stability"] if row["end_min"] == end]


@pytest.mark.parametrize(("method", "parameters", "frames"), [("srtm", 3, 34), ("patlak", 2, 9), ("ma1", 2, 9)])
def test_aic_follows_from_the_saved_fit(method, parameters, frames):
    weights, options = np.linspace(1, 2, 34), {"reference": "007"} if method == "srtm" else BLOOD | {"t_star": "30min"}
    result = tracermap.pet(table() | {"weight": weights}, method=method, **options)
    rows = [row for row in result.tables["fits"] if row["region"] == "1e3"]
    assert studies.column(rows, "measured") == pytest.approx(NOISY[:, 1])
    assert [[row["frame_start"], row["frame_end"]] for row in rows] == SECONDS.tolist()
    squares = np.nansum(weights * (NOISY[:, 1] - studies.column(rows, "fitted")) ** 2)
    assert result.table[1]["aic"] == pytest.approx(frames * np.log(squares / frames) + 2 * parameters)


def test_aic_prefers_the_true_model():
    one, two = (studies.column(tracermap.pet(table(), method=name, **BLOOD).table, "aic") for name in ("1tcm", "2tcm"))
    assert one[0] < two[0] and two[1] < one[1] - 50


@pytest.mark.parametrize(
    ("options", "name"),
    [(BLOOD, "dv"), (BLOOD | {"method": "logan"}, "dv"), ({"reference": "007", "method": "suvr"}, "suvr")],
)
def test_a_tables_stability_is_what_end_gives(options, name):
    curves = NOISY.copy()
    curves[-1, 1] = np.nan
    result = tracermap.pet(table(curves), **options)
    assert sorted({row["end_min"] for row in result.tables["stability"]}) == [45, 55, 70, 80, 90]
    for end in (45, 80, 90):
        wanted = studies.column(tracermap.pet(table(curves), end=f"{end}min", **options).table, name)
        assert at(result, end, name) == pytest.approx(wanted, rel=1e-6)


def test_an_images_stability_shows_a_model_that_is_too_simple():
    result = tracermap.pet(image(CLEAN.T), regions=np.tile([1, 2], (4, 4, 1)), method="1tcm", **BLOOD)
    right, wrong = at(result, 45, "change_percent")
    assert abs(right) < 0.5 and wrong < -10


def test_an_images_window_moves_with_the_end():
    result = tracermap.pet(image(CLEAN.T), regions=np.tile([1, 2], (4, 4, 1)), reference="1", method="suvr")
    window = CLEAN[(SECONDS[:, 0] >= 25 * 60) & (SECONDS[:, 1] <= 45 * 60)].sum(axis=0)
    assert at(result, 45, "suvr") == pytest.approx(window / window[0], rel=1e-5)


def test_an_end_before_t_star_has_no_value():
    result = tracermap.pet(table(), method="logan", t_star="50min", **BLOOD)
    assert np.isnan(at(result, 45, "dv")).all() and at(result, 45, "status") == [6, 6]


def test_a_column_that_starts_late_has_no_value_at_an_early_end():
    curves = NOISY.copy()
    curves[:26, 1] = np.nan
    assert np.isfinite(at(tracermap.pet(table(curves), **BLOOD), 45, "dv")).tolist() == [True, False]


def test_a_mean_over_voxels_needs_half_of_them():
    source, labels = image([CLEAN[:, 0]] * 8), np.tile([1, 1, 1, 1, 2, 2, 2, 2], (4, 4, 1))
    mask = np.tile([1, 1, 1, 0, 0, 0, 0, 1], (4, 4, 1))
    rows = tracermap.pet(source, regions=labels, mask=mask, method="1tcm", **BLOOD).table
    assert studies.column(rows, "voxels_fitted") == pytest.approx([0.75, 0.25])
    assert studies.column(rows, "dv_voxel_mean") == pytest.approx([3, np.nan], rel=0.01, nan_ok=True)


def test_the_tables_load_again_and_the_report_shows_the_stability(tmp_path):
    result = tracermap.pet(table(), tmp_path / "out", method="ma1", **BLOOD)
    loaded = tracermap.load(tmp_path / "out")
    for name in ("fits", "stability"):
        assert loaded.tables[name] == [pytest.approx(row, nan_ok=True) for row in result.tables[name]]
    assert loaded.tables["fits"][0]["region"] == "007" and "Stability" in (tmp_path / "out/report.html").read_text()
