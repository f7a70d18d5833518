import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import tracermap
from test_images import exports as scanners
from tests import paper, studies
from tracermap.pipelines.demo import phantoms


@pytest.fixture(scope="module")
def out(head_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("pet") / "out"
    tracermap.pet(
        head_files / "pet.nii",
        out,
        blood=head_files / "blood.tsv",
        regions=head_files / "regions.nii.gz",
        reference="cerebellum",
    )
    return out


def test_the_table_has_each_regions_dv_and_dvr(out, head):
    rows = studies.read_rows(out / "regions.tsv")
    truth = np.array([head.truth[head.labels == label].mean() for label in range(1, 7)])
    assert [row["region"] for row in rows] == head.names and list(rows[0])[:5] == [
        "region",
        "dv",
        "dv_sd",
        "dvr",
        "dvr_sd",
    ]
    assert studies.column(rows, "dv") == pytest.approx(truth, rel=0.08)
    assert studies.column(rows, "dvr") == pytest.approx(truth / truth[4], rel=0.08)


@pytest.mark.parametrize("name", ["dv", "dv_sd", "dvr", "dvr_sd", "status"])
def test_maps_lie_on_the_inputs_grid_for_nibabel_and_simpleitk(out, head, name):
    image, itk = nibabel.load(out / f"{name}.nii.gz"), sitk.ReadImage(out / f"{name}.nii.gz")
    assert image.shape == head.labels.shape and image.get_data_dtype() == np.float32
    assert np.array_equal(image.get_qform(coded=True)[0], head.affine) and np.array_equal(
        image.get_sform(coded=True)[0], head.affine
    )
    assert np.multiply(itk.TransformIndexToPhysicalPoint((3, 4, 5)), [-1, -1, 1]) == pytest.approx(
        (head.affine @ [3, 4, 5, 1])[:3]
    )
    assert image.header.get_xyzt_units()[0] == "mm" and image.header["cal_max"] > 0
    assert json.loads((out / f"{name}.json").read_text())["Units"]


def test_the_automatic_mask_drops_only_background_and_leaves_nan(out, head):
    maps = tracermap.load(out).maps
    status, activity = maps["status"].get_fdata(), head.image.sum(axis=-1)
    assert activity[status != 1].sum() > 0.98 * activity.sum() and status[0, 0, 0] == 1
    assert np.array_equal(np.isnan(maps["dv"].get_fdata()), (status > 0) & (status < 10))


def test_the_record_tells_given_from_read_and_estimated(out):
    record = json.loads((out / "run.json").read_text())
    origins = {name: record["settings"][name]["origin"] for name in ("reference", "units", "delay", "method")}
    assert origins == {"reference": "given", "units": "read", "delay": "estimated", "method": "default"}
    assert float(record["settings"]["delay"]["value"][:-1]) == pytest.approx(8, abs=1)
    assert all(len(each["sha256"]) == 64 for each in record["inputs"]) and record["format"] == 2


def test_the_saved_settings_repeat_the_run_exactly(out, cli, tmp_path):
    cli("pet", "--config", out / "settings.toml", "-o", tmp_path / "again", "--no-report")
    for name in ("dv.nii.gz", "dvr_sd.nii.gz", "regions.tsv"):
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes()


def test_algorithm_1_from_clean_dicom_has_little_bias(tmp_path):
    head = phantoms.head((24, 26, 20), noise=0, delay_s=0, blood_volume=0, rates=paper.RATES[:6])
    files = scanners.classic(
        head.image.T, affine=head.affine, start=head.seconds[:, 0], duration=np.diff(head.seconds)[:, 0]
    )
    result = tracermap.pet(
        scanners.save(files, tmp_path / "dicom"), blood=phantoms.blood_table(), method="guo", t_star="35min"
    )
    assert studies.score(head, result, "dv")["regional bias"] <= 3


def test_each_bed_is_fitted_with_its_own_times():
    passes = np.column_stack([np.arange(0, 5400, 180), np.arange(0, 5400, 180) + 60])
    beds = [passes + 60 * bed for bed in range(3)]
    curves = np.repeat([phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1]]), bed)[:, 0] for bed in beds], 2, axis=0)
    sidecar = studies.sidecar(passes) | {"SliceTimesStart": np.repeat(beds, 2, axis=0)[..., 0].T.tolist()}
    image = nibabel.Nifti1Image(np.tile(curves, (4, 4, 1, 1)), np.eye(4), extra=sidecar)
    result = tracermap.pet(image, blood=phantoms.blood_table(), method="1tcm", delay="0s", blood_volume=0)
    assert result.maps["k1"].get_fdata() == pytest.approx(0.3, rel=0.01) and result.table[0]["dv"] == pytest.approx(
        3, rel=0.01
    )


def test_end_leaves_out_later_frames(head):
    spoilt = np.where(head.seconds[:, 1] > 3600, 0, head.image)
    dv = [
        tracermap.pet(studies.pet_image(head, image), blood=phantoms.blood_table(), method="logan", end="60min").table[
            0
        ]["dv"]
        for image in (head.image, spoilt)
    ]
    assert dv[0] == dv[1]


@pytest.mark.parametrize(("millimetres", "degrees"), [(5, 3), (12, 7)])
def test_drift_is_corrected(millimetres, degrees):
    head = phantoms.head((48, 54, 40), seed=1)
    still, moved = (
        tracermap.pet(studies.pet_image(head, image), blood=phantoms.blood_table())
        for image in (head.image, studies.drifted(head, millimetres, degrees, seed=2))
    )
    assert "head moved" in moved.warnings[0]
    assert (
        studies.score(head, moved, "dv")["rmse"]
        <= (1.25 if millimetres == 5 else 2) * studies.score(head, still, "dv")["rmse"]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_still_head_is_left_untouched(seed):
    head = phantoms.head((40, 40, 30), seed=seed, noise=1 + seed)
    auto, off = (
        tracermap.pet(studies.pet_image(head), blood=phantoms.blood_table(), method="logan", motion=mode)
        for mode in ("auto", "off")
    )
    np.testing.assert_array_equal(auto.maps["dv"].get_fdata(), off.maps["dv"].get_fdata())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "--blood or --reference"),
        (["--reference", "1", "--t-star", "35"], "has no unit"),
        (["--reference", "thalamus"], "no such file"),
        (["--method", "best"], "not one of pooled, guo"),
        (["--blood", "absent.tsv"], "no such file"),
        (["--memory", "lots"], "--memory"),
    ],
)
def test_bad_usage_gets_one_message(words, cause, head_files, cli, tmp_path):
    assert cause in cli.refusal("pet", head_files / "pet.nii", *words, "-o", tmp_path / "out")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('tstar = "35min"', "Did you mean t_star"),
        ("t_star = 35min", "not valid TOML"),
        ("format = 3", "Update tracermap"),
        ('motion = "maybe"', "auto, on, off"),
    ],
)
def test_bad_settings_files(content, cause, cli, tmp_path):
    (tmp_path / "a.toml").write_text(content)
    assert cause in cli.refusal("pet", "--config", tmp_path / "a.toml", "-o", tmp_path / "out")


@pytest.mark.parametrize("filling", [0, np.nan])
def test_an_empty_frame_is_left_out_and_an_emptied_slice_has_no_value(head, filling):
    image = head.image.copy()
    image[..., 28], image[:, :, 8, -2:] = filling, filling
    result = tracermap.pet(studies.pet_image(head, image), blood=phantoms.blood_table())
    ratio = result.maps["dv"].get_fdata()[10:26, 10:30] / head.truth[10:26, 10:30]
    assert np.isnan(ratio[..., 8]).all() and np.median(ratio[..., 10:20]) == pytest.approx(1, abs=0.04)
    assert "Frame 29" in result.warnings[0]


def test_the_bloods_clock_survives_convert_tacs_and_the_saved_input(head, tmp_path):
    image, blood = studies.pet_image(head), phantoms.blood_table()
    image.extra |= {
        "InjectionStart": 45,
        "ImageDecayCorrectionTime": 45,
        "FrameTimesStart": (head.seconds[:, 0] + 45).tolist(),
    }
    blood["time [s]"] = blood["time [s]"] + 45
    options = {"method": "ma1", "blood_decay_corrected_to": "injection", "no_report": True}
    first = tracermap.pet(image, tmp_path / "out", blood=blood, regions=head.labels, **options).table[0]["dv"]
    tracermap.convert(image, tmp_path / "converted.nii")
    tracermap.tacs(image, tmp_path / "tacs.tsv", regions=head.labels)
    again = [
        tracermap.pet(tmp_path / "converted.nii", blood=blood, regions=head.labels, **options),
        tracermap.pet(tmp_path / "tacs.tsv", blood=blood, **options),
        tracermap.pet(image, blood=tmp_path / "out/input.tsv", regions=head.labels, **options),
    ]
    assert [result.table[0]["dv"] for result in again] == pytest.approx([first] * 3, rel=1e-3)


def test_a_tables_reference_is_a_name_and_never_a_position():
    table = {"frame_start": [0, 600], "frame_end": [600, 1200], "8": [1, 2], "17": [3, 4]}
    with pytest.raises(tracermap.InputError, match="no region '2'"):
        tracermap.pet(table, reference="2", method="suvr")
