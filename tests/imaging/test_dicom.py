"""The ways in which vendors' DICOM differs, each on a small generated file."""

import zipfile
from datetime import datetime, timedelta

import nibabel
import numpy as np
import pytest

import tracermap
from test_images import exports
from test_images.exports import DURATION, INJECTION, RATE, START, VALUES, changed, classic, save
from tests.imaging.checks import assert_is_the_study, read
from tracermap.imaging.errors import InputError

GE = "GE MEDICAL SYSTEMS"
TO_SUV = exports.WEIGHT * 1000 / exports.ACTIVITY
BEDS = START[:, None] * 3 + np.repeat([0, 30, 60], 2)


def with_private(files, group, creator, element, vr, value):
    for dataset in files:
        dataset.private_block(group, creator, create=True).add_new(element, vr, value)
    return files


def with_decay_factors(files, late=0):
    for index, dataset in enumerate(files):
        frame = index // exports.SHAPE[0]
        dataset.DecayFactor = (
            f"{np.exp(RATE * (START[frame] - START[0] + late + exports.average_time(DURATION[frame]))):.6f}"
        )
    return files


def with_intercept(files):
    for dataset in files:
        exports.set_pixels(dataset, dataset.pixel_array - 20000)
        dataset.RescaleIntercept = f"{20000 * dataset.RescaleSlope:.8g}"
    return files


def philips(element, factor, values=VALUES, decay="START"):
    files = classic(values / factor, vendor="Philips", decay=decay, Units="CNTS")
    return with_private(files, 0x7053, "Philips PET Private Group", element, "DS", f"{factor:g}")


LATE_EVENING = datetime(2024, 3, 1, 23, 57, 30)
SOUND = {
    "corrected to administration": lambda: classic(decay="ADMIN"),
    "not corrected": lambda: classic(decay="NONE"),
    "GE": lambda: with_decay_factors(classic(vendor=GE)),
    "Siemens with decay factors": lambda: with_decay_factors(classic()),
    "dummy decay factors": lambda: classic(DecayFactor=1),
    "series time moved by post-processing": lambda: classic(SeriesDate="20240315"),
    "the same on GE": lambda: classic(vendor=GE, SeriesDate="20240315"),
    "GE's private scan time": lambda: with_private(
        classic(vendor=GE, SeriesTime="093000"), 9, "GEMS_PETD_01", 0x0D, "DT", "20240301100200"
    ),
    "Siemens' private decay time": lambda: with_private(
        classic(SeriesTime="093000"), 0x71, "SIEMENS MED PT", 0x22, "DT", "20240301100200"
    ),
    "another vendor in GE's block": lambda: with_private(
        changed(classic(), RadiopharmaceuticalStartDateTime=None), 9, "OTHER", 0x3B, "DT", "20240301070000"
    ),
    "one acquisition time for all": lambda: classic(vendor=GE, AcquisitionTime="100200"),
    "no acquisition time": lambda: changed(classic(), AcquisitionTime=None),
    "injection without a date": lambda: changed(classic(), RadiopharmaceuticalStartDateTime=None),
    "across midnight": lambda: classic(injection=LATE_EVENING),
    "across midnight with one date": lambda: classic(injection=LATE_EVENING, AcquisitionDate="20240301"),
    "injected the day before, undated": lambda: changed(
        classic(injection=LATE_EVENING + timedelta(minutes=2)), RadiopharmaceuticalStartDateTime=None
    ),
    "an intercept": lambda: with_intercept(classic()),
    "Philips' activity factor": lambda: philips(0x09, 2.5),
    "Philips' SUV factor": lambda: philips(0x00, 1e-3, VALUES * TO_SUV, "ADMIN"),
    "SUV": lambda: classic(VALUES * TO_SUV, decay="ADMIN", Units="GML"),
    "SUV with dose in MBq and weight in g": lambda: changed(
        classic(VALUES * TO_SUV, decay="ADMIN", Units="GML"), RadionuclideTotalDose=350, PatientWeight=70000
    ),
    "SUV by lean mass": lambda: classic(
        VALUES * TO_SUV * (1.1 - 120 * 70 / 180**2), decay="ADMIN", Units="GML", SUVType="LBM", PatientSize=1.8
    ),
    "SUV by surface": lambda: classic(
        VALUES * 71.84 * 70**0.425 * 180**0.725 / exports.ACTIVITY, decay="ADMIN", Units="CM2ML", PatientSize=1.8
    ),
    "calibrated counts per second": lambda: classic(
        VALUES * 0.06, Units="CPS", CorrectedImage=["ATTN", "DECY", "DCAL"]
    ),
    "duplicates": lambda: classic() + classic()[:4],
    "a second series without attenuation correction": lambda: (
        classic() + classic(VALUES / 3, series=2, CorrectedImage=["DECY"])
    ),
    "split over two series": lambda: (
        classic(VALUES[:2], start=START[:2]) + classic(VALUES[2:], start=START[2:], duration=DURATION[2:], series=2)
    ),
    "NM with rising slices": lambda: exports.nuclear_medicine(descending=False),
    "NM with a slope": lambda: exports.nuclear_medicine("slope"),
    "NM with GE's pixel scale": lambda: exports.nuclear_medicine("GE"),
}
UNSOUND = {
    "a lost slice": (lambda: classic()[:8] + classic()[9:], "slices are missing"),
    "a gap": (lambda: [d for n, d in enumerate(classic()) if n % 6 != 2], "gap of 10 mm"),
    "no timing": (lambda: changed(classic(), AcquisitionTime=None, FrameReferenceTime=None), "timing"),
    "no durations": (lambda: changed(classic(), ActualFrameDuration=None), "--frames"),
    "no injection": (
        lambda: changed(classic(), RadiopharmaceuticalStartDateTime=None, RadiopharmaceuticalStartTime=None),
        "--injected-at",
    ),
    "injected after the scan": (
        lambda: changed(classic(), RadiopharmaceuticalStartDateTime="20240601100000"),
        "after the scan",
    ),
    "a long-lived nuclide without a date": (
        lambda: changed(classic(), RadiopharmaceuticalStartDateTime=None, RadionuclideHalfLife=574300),
        "no date",
    ),
    "no decay reference": (lambda: changed(classic(), DecayCorrection=None), "--decay-corrected-to"),
    "contradicting decay factors": (lambda: with_decay_factors(classic(), 3000), "DecayFactor"),
    "proportional counts": (lambda: classic(Units="PROPCNTS"), "not quantitative"),
    "Philips' factor of zero": (
        lambda: with_private(classic(Units="CNTS"), 0x7053, "Philips PET Private Group", 9, "DS", "0"),
        "--calibration",
    ),
    "uncalibrated counts per second": (lambda: classic(Units="CPS"), "--calibration"),
    "no attenuation correction": (lambda: classic(CorrectedImage=["DECY"]), "attenuation"),
    "gates": (lambda: classic(SeriesType=["GATED", "IMAGE"]), "gated"),
    "two reconstructions": (lambda: classic() + classic(VALUES * 2, series=2), "--series"),
    "NM in counts": (lambda: exports.nuclear_medicine("counts"), "--calibration"),
    "planar NM": (
        lambda: changed(exports.nuclear_medicine(), ImageType=["ORIGINAL", "PRIMARY", "WHOLE BODY"]),
        "planar",
    ),
    "NM without geometry": (lambda: changed(exports.nuclear_medicine(), DetectorInformationSequence=None), "geometry"),
}


@pytest.mark.parametrize("case", SOUND)
def test_read_as_the_same_study(case, tmp_path):
    assert_is_the_study(save(SOUND[case](), tmp_path / "export"))


@pytest.mark.parametrize("case", UNSOUND)
def test_refused_with_the_cause(case, tmp_path, cli):
    files, cause = UNSOUND[case]
    message = cli.refusal("pet", save(files(), tmp_path / "export"), "--reference", "1", "-o", tmp_path / "out")
    assert cause in message and "export" in message and "Quixote" not in message


@pytest.mark.parametrize("seed", range(8))
def test_file_order_orientation_and_slopes_change_nothing(seed, tmp_path):
    rng = np.random.default_rng(seed)
    turned = nibabel.Nifti1Image(VALUES.T, exports.AFFINE).as_reoriented(
        np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    )
    scale = 10.0 ** rng.integers(-8, 3)
    files = changed(classic(turned.get_fdata().T * scale, affine=turned.affine), NumberOfSlices=None)
    assert_is_the_study(save(files, tmp_path / "export", seed), calibration=f"{1 / scale:g}Bq/mL/count")


@pytest.mark.parametrize("decay", ["START", "NONE"])
def test_each_bed_keeps_its_own_times_also_through_convert(decay, tmp_path):
    assert_is_the_study(save(classic(start=BEDS, decay=decay), tmp_path / "export"), BEDS)
    tracermap.convert(tmp_path / "export", tmp_path / "beds.nii")
    assert_is_the_study(tmp_path / "beds.nii", BEDS)


def test_fractions_of_a_second_are_kept(tmp_path):
    assert_is_the_study(save(classic(start=START + 0.25), tmp_path / "export"), START + 0.25)


def test_the_reference_of_a_cropped_series_is_not_its_first_frame(tmp_path):
    values = read(save(classic()[6:], tmp_path / "export")).corrected().read()
    assert values == pytest.approx(VALUES[1:], rel=5e-4)


def test_jitter_between_beds_is_allowed(tmp_path):
    files = classic()
    for dataset in files[3::6]:
        dataset.ImagePositionPatient[2] += 0.1
    assert_is_the_study(save(files, tmp_path / "export"))


def test_nested_folders_with_stray_files_and_a_choice_of_series(tmp_path):
    save(classic(VALUES * 2), tmp_path / "a/first")
    save(classic(series=7), tmp_path / "a/b/second")
    (tmp_path / "a/DICOMDIR").write_bytes(b"not an image")
    (tmp_path / "a/b/viewer.exe").write_bytes(bytes(range(256)))
    assert_is_the_study(tmp_path / "a/DICOMDIR", series="7")


def test_options_override_the_header(tmp_path):
    files = changed(classic(VALUES / 1000), RadiopharmaceuticalStartDateTime="20240301090000", DecayCorrection="ADMIN")
    assert_is_the_study(
        save(files, tmp_path / "export"), units="kBq/mL", injected_at=str(INJECTION), decay_corrected_to="scan"
    )


def test_a_mapping_by_lookup_table(tmp_path):
    (dataset, *_), table = exports.nuclear_medicine(descending=False), [0.0, 5, 50]
    exports.set_pixels(dataset, stored := np.indices(exports.SHAPE).sum(axis=0) % 3)
    mapping = dataset.RealWorldValueMappingSequence[0]
    mapping.RealWorldValueLUTData = table
    mapping.add_new("RealWorldValueFirstValueMapped", "SS", 0)
    mapping.add_new("RealWorldValueLastValueMapped", "SS", 2)
    assert read(save([dataset], tmp_path / "export")).voxels.read()[0] == pytest.approx(np.take(table, stored))


def test_suv(tmp_path):
    assert (
        pytest.approx(VALUES * TO_SUV, rel=5e-4)
        == tracermap.load(save(classic(), tmp_path / "export"), suv=True).get_fdata().T
    )


@pytest.mark.parametrize(
    ("name", "megabytes", "cause"), [("../escaped", 0, "outside its folder"), ("zeros", 300, "would expand")]
)
def test_unsafe_zips_are_refused(name, megabytes, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive, archive.open(name, "w") as member:
        member.writelines([bytes(10**6)] * megabytes)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.zip")
