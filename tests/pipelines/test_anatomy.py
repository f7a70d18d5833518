"""`pet --anat` and `--resolution`, on a head whose MR and labels lie elsewhere than its PET."""

import copy
import json

import nibabel
import numpy as np
import pytest
from pydicom.uid import MRImageStorage, generate_uid
from scipy import ndimage

import tracermap
from test_images import exports
from tests import bodies, studies
from tests.bodies import HEAD_DV
from tracermap.imaging.errors import InputError

QUICK = {"blood": bodies.blood_table(), "method": "ma1", "t_star": "20min", "no_report": True, "motion": "off"}
TRUE_DV = np.array(list(HEAD_DV.values()))


@pytest.fixture(scope="module")
def person():
    return bodies.head()


def column(result, name):
    return studies.column(result.table, name)


def test_regions_maps_and_matrix_from_files(person, cli, tmp_path):
    for name, image in {"pet.nii": person.pet, "mr.nii.gz": person.mr, "labels.nii.gz": person.labels}.items():
        nibabel.save(image, tmp_path / name)
    (tmp_path / "pet.json").write_text(json.dumps(person.pet.extra))
    blood, out = studies.save_columns(tmp_path / "blood.tsv", bodies.blood_table()), tmp_path / "out"
    masks = "--anat", tmp_path / "mr.nii.gz", "--regions", tmp_path / "labels.nii.gz", "--reference", "6"
    cli("pet", tmp_path / "pet.nii", "--blood", blood, *masks, "--resolution", "7mm", "-o", out)
    result = tracermap.load(out)
    assert person.error_mm(np.loadtxt(out / "anat_to_pet.txt")) < 0.4
    assert result.image.anatomy.to_pet == pytest.approx(np.loadtxt(out / "anat_to_pet.txt"), abs=1e-6)
    assert np.abs(column(result, "dv") / TRUE_DV - 1).max() > 0.25
    assert column(result, "dv_pvc") == pytest.approx(TRUE_DV, rel=0.04)
    assert column(result, "dvr_pvc") == pytest.approx(TRUE_DV / HEAD_DV[6], rel=0.04)
    assert np.all(np.abs(column(result, "dv_pvc") - TRUE_DV) < 2.5 * column(result, "dv_pvc_sd"))
    assert result.maps["dv_pvc"].affine == pytest.approx(person.pet.affine, abs=1e-3)
    for label, dv in HEAD_DV.items():
        inside = bodies.halved(person.labels.get_fdata() == label) > 0.6
        assert np.nanmean(result.maps["dv_pvc"].get_fdata()[inside]) == pytest.approx(dv, rel=0.08)
    assert {"dv_pvc_sd", "dvr_pvc"} <= result.maps.keys()


def moved(image, matrix):
    return nibabel.Nifti1Image(image.get_fdata(), matrix @ image.affine)


def as_ct(person):
    values = np.select([person.mr.get_fdata() > 125, person.labels.get_fdata() > 0], [900, 35], -1000)
    values = np.where(ndimage.binary_fill_holes(values > 0) & (values < 0), 10, values)
    return nibabel.Nifti1Image(
        np.pad(values, [(0, 6), (0, 0), (0, 0)], constant_values=-3024).astype("i2"), person.mr.affine
    )


FAR = bodies.pose((28, -10, 15), (300, -200, 900))
ANATOMIES = {
    "far off and oblique": lambda person: (moved(person.mr, FAR), FAR),
    "cropped": lambda person: (person.mr.slicer[:, :, 28:], None),
    "in another order of axes": lambda person: (person.mr.as_reoriented([[0, -1], [2, 1], [1, -1]]), None),
    "a CT": lambda person: (as_ct(person), None),
}


@pytest.mark.parametrize("kind", ANATOMIES)
def test_registration_of_awkward_anatomy(kind, person):
    anatomy, header_moved = ANATOMIES[kind](person)
    found = tracermap.pet(person.pet, anat=anatomy, **QUICK).image.anatomy
    assert person.error_mm(found.to_pet, header_moved) < (1.5 if kind == "a CT" else 0.7)


@pytest.mark.parametrize("kind", ["trunk", "blank", "noise"])
def test_other_anatomy_is_refused(kind, person):
    labels = bodies.trunk()[1]
    values = np.array([-1000, 40, 60, 45, 50, 40, 40, 45], "f4")[np.asarray(labels.dataobj)]
    values = {"trunk": values, "blank": 0 * values, "noise": np.random.default_rng(0).random(values.shape)}[kind]
    with pytest.raises(InputError, match="could not be registered"):
        tracermap.pet(person.pet, anat=nibabel.Nifti1Image(values, labels.affine), **QUICK)


def test_a_mask_on_the_pets_grid_stays_while_the_labels_move(person):
    cerebellum = bodies.halved(person.labels.get_fdata() == 6) == 1
    reference = nibabel.Nifti1Image(cerebellum.astype("u1"), person.pet.affine)
    options = QUICK | {"blood": None, "method": "srtm", "t_star": None, "resolution": "7mm"}
    result = tracermap.pet(person.pet, anat=person.mr, regions=person.labels, reference=reference, **options)
    assert result.image.reference.size == cerebellum.sum()
    assert column(result, "dvr_pvc") == pytest.approx(TRUE_DV / HEAD_DV[6], rel=0.05)


@pytest.mark.parametrize("fwhm", [5.5, 9.0])
def test_the_resolution_is_estimated(fwhm):
    other = bodies.head(fwhm, seed=1)
    result = tracermap.pet(other.pet, regions=moved(other.labels, other.to_pet), resolution="auto", **QUICK)
    assert float(result.record.settings["resolution"]["value"].removesuffix("mm")) == pytest.approx(fwhm, rel=0.07)
    errors = np.abs(column(result, "dv_pvc") - TRUE_DV)
    assert np.mean(errors / TRUE_DV) < 0.04 and np.all(errors < 2 * column(result, "dv_pvc_sd"))


def test_a_choice_of_regions_or_a_cut_field_changes_little(person, tmp_path):
    nibabel.save(moved(person.labels, person.to_pet), path := tmp_path / "labels.nii")
    whole = tracermap.pet(person.pet, regions=path, resolution="7mm", **QUICK)
    chosen = tracermap.pet(person.pet, regions=f"{path}:4,cortex=1+2", resolution="7mm", **QUICK)
    assert column(chosen, "dv_pvc") == pytest.approx([column(whole, "dv_pvc")[3], 7.0], rel=0.02)
    cut = nibabel.Nifti1Image(person.pet.get_fdata()[:, :, :21], person.pet.affine, extra=person.pet.extra)
    assert column(tracermap.pet(cut, regions=path, resolution="7mm", **QUICK), "dv_pvc") == pytest.approx(
        TRUE_DV, rel=0.05
    )


@pytest.fixture(scope="module")
def trunk():
    return bodies.trunk()


@pytest.mark.parametrize(("radius", "shift"), [(14, 0), (11, 0), (17, 0), (22, 0), (14, 4)])
def test_an_outline_that_is_not_the_tissue_gives_what_it_holds_or_nothing(radius, shift, trunk):
    pet, labels = trunk
    drawn = bodies.ellipsoid(
        bodies.axes(labels.shape, bodies.TRUNK_MM), np.add(bodies.LESION_AT, (0, 0, shift)), radius
    )
    ki = np.array([bodies.TRUNK_KI.get(label, 0) for label in range(8)])[np.asarray(labels.dataobj)[drawn]].mean()
    mask = nibabel.Nifti1Image(drawn.astype("u1"), labels.affine)
    (row,) = tracermap.pet(pet, regions=mask, resolution="7mm", **QUICK | {"method": "patlak"}).table
    if (radius, shift) == (14, 0):
        assert row["ki_pvc"] == pytest.approx(ki, rel=0.04)
    assert not abs(row["ki_pvc"] - ki) > 2 * row["ki_pvc_sd"]


def test_resolution_needs_labels_that_show_an_edge(person):
    with pytest.raises(InputError, match="needs labels"):
        tracermap.pet(person.pet, resolution="6mm", **QUICK)
    pet, labels = bodies.trunk()
    ball = bodies.ellipsoid(bodies.axes(labels.shape, bodies.TRUNK_MM), (40, -25, 45), 10)
    with pytest.raises(InputError, match="could not be estimated"):
        tracermap.pet(pet, regions=nibabel.Nifti1Image(ball.astype("u1"), labels.affine), resolution="auto", **QUICK)


def test_an_mr_in_dicom(person, tmp_path):
    study = exports.header(MRImageStorage, "MR")
    files = []
    for z, values in enumerate(person.mr.get_fdata().T):
        files.append(dataset := copy.deepcopy(study))
        dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(), z + 1
        dataset.update(exports.geometry(person.mr.affine, z))
        exports.set_pixels(dataset, values.clip(0).astype("i2"))
    found = tracermap.pet(person.pet, anat=exports.save(files, tmp_path / "mr"), **QUICK).image.anatomy
    assert person.error_mm(found.to_pet) < 0.4


def test_a_cts_folder_of_masks_gives_the_input_and_corrected_ki(trunk, tmp_path):
    (pet, labels), away = trunk, bodies.pose((2, -3, 4), (12, -9, 150))
    drawn, names = np.asarray(labels.dataobj), {"aorta": bodies.AORTA, "lesion": bodies.LESION, "liver": bodies.LIVER}
    for name, label in names.items():
        nibabel.save(nibabel.Nifti1Image((drawn == label).astype("u1"), away @ labels.affine), tmp_path / f"{name}.nii")
    ct = nibabel.Nifti1Image(np.array([-1000, 20, 70, 50, 60, 45, 45, 45], "f4")[drawn], away @ labels.affine)
    options = QUICK | {"method": "patlak", "blood": "aorta", "plasma_ratio": 1.1, "resolution": "7mm"}
    lesion = tracermap.pet(pet, anat=ct, regions=tmp_path, **options).table[1]
    assert lesion["ki_pvc"] == pytest.approx(bodies.TRUNK_KI[bodies.LESION], rel=0.05)
