import json
import zipfile

import nibabel
import numpy as np
import pytest
from scipy.ndimage import center_of_mass

import tracermap
from tests import studies
from tests.imaging.checks import read
from tracermap.imaging.errors import InputError
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import union

WITH_MASKS = ["ge-dst-gml-crop", "siemens-1093-seg", "veriton-dyn-spect", "xspect-lu177-t1", "xspect-lu177-t2"]


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", ["ge-d690-dyn-hoffman", *WITH_MASKS])
def test_sums_and_centroids(export, name):
    image = nibabel.as_closest_canonical(tracermap.load(export(name) / "image", suv=name == "ge-dst-gml-crop"))
    frames, wanted = (
        np.moveaxis(image.get_fdata().reshape(*image.shape[:3], -1), -1, 0),
        expected(export(name))["pydicom_plain"],
    )
    assert frames.sum(axis=(1, 2, 3)) == pytest.approx(wanted["frame_sum"], rel=1e-4)
    centroids = nibabel.affines.apply_affine(image.affine, [center_of_mass(frame) for frame in frames])
    assert centroids == pytest.approx(np.array(wanted["centroid_ras_mm"]), abs=0.2)


@pytest.mark.parametrize("name", WITH_MASKS)
def test_mask_means(export, name):
    series, (wanted, *_) = read(export(name) / "image"), expected(export(name))["masks"].values()
    regions = {
        region.name: region for region in read_mask(next((export(name) / "mask").iterdir()), series.grid).regions
    }
    values = series.voxels.read()
    for title, figures in wanted.items():
        region = regions.get(title) or min(regions.values(), key=lambda region: abs(region.size - figures["voxels"]))
        assert region.values(values).mean(axis=1) == pytest.approx(figures["mean"], rel=0.03)


def test_hoffman_frame_times(export, cli, tmp_path):
    cli("convert", export("ge-d690-dyn-hoffman") / "image", "-o", tmp_path / "a.nii.gz")
    sidecar = json.loads((tmp_path / "a.json").read_text())
    assert (sidecar["FrameTimesStart"], sidecar["FrameDuration"]) == ([0, 300], [300, 300])
    assert (sidecar["ReconMethodParameterValues"], sidecar["ModeOfAdministration"]) == ([4, 16], "bolus")
    assert sidecar["AttenuationCorrection"].startswith("measured")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("siemens-mct-water", "missing"),
        ("siemens-dyn-1slice", "incomplete"),
        ("siemens-nm-recon", "not quantitative"),
        ("ge-dst-gml-crop", "--injected-at"),
    ],
)
def test_unsound_exports_are_refused(export, name, cause, cli, tmp_path):
    assert cause in cli.refusal("convert", export(name) / "image", "-o", tmp_path / "a.nii")


def test_ibsi_reference_objects(export):
    folders = sorted(export("ibsi-suv-dro").glob("DRO_?_?"))
    assert len(folders) == 12
    for folder in folders:
        inside = union(read_mask(folder / "RS", read(folder / "PT").grid).regions, read(folder / "PT").grid.shape)
        values = tracermap.load(folder / "PT", suv=True).get_fdata().T[inside]
        assert np.percentile(values, [0, 50, 100]) == pytest.approx(
            [0.2, 1, 4], abs=0.025
        )  # DRO_2_3 is stored in steps of 0.04


@pytest.mark.parametrize("name", ["ecat7-tinypet", "ecat7-synth-4frame"])
def test_ecat_sums(export, name):
    series = read(next(export(name).glob("*.v")))
    assert series.voxels.read().sum(axis=(1, 2, 3), dtype=float) == pytest.approx(
        expected(export(name))["nibabel"]["frame_sum"], rel=1e-4
    )
    assert "Left and right are unverified" in series.facts.warnings[0]


def test_bids_examples_with_end_times_for_durations_are_refused(data, tmp_path):
    with zipfile.ZipFile(data / "exports/bids-sidecars.zip") as archive:
        sidecars = {
            name[:6]: json.loads(archive.read(name)) for name in archive.namelist() if name.endswith("_pet.json")
        }
    refused = set()
    for name, sidecar in sidecars.items():
        try:
            tracermap.load(
                nibabel.Nifti1Image(np.ones((2, 2, 2, len(sidecar["FrameDuration"]))), np.eye(4), extra=sidecar)
            )
        except InputError as error:
            refused |= {name} if "overlap" in str(error) else set()
    assert refused == {"pet001", "pet003", "pet004"}


def test_two_lutetium_scans_need_no_option(export, cli, tmp_path):
    printed = cli(
        "tia", export("xspect-lu177-t2") / "image", export("xspect-lu177-t1") / "image", "-o", tmp_path / "out"
    )
    assert "3.74 h: 1328.8 MBq" in printed and "27.73 h: 883.0 MBq" in printed
    (row,) = studies.read_rows(tmp_path / "out/regions.tsv")
    assert 9 < float(row["tiac_h"]) < 24 and 9 < float(row["tiac_voxel_sum_h"]) < 24
