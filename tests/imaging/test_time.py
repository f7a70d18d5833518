"""Time zones, dates without a time, and facts about time that contradict each other."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from test_images import exports
from test_images.exports import DURATION, INJECTION, RATE, START, VALUES, changed, classic, save
from tests.imaging.checks import assert_is_the_study, read
from tests.imaging.test_dicom import GE, with_decay_factors, with_private
from tracermap.imaging.errors import InputError
from tracermap.imaging.series import of_one_injection


def ge(scan=None, injection=None, **attributes):
    files = changed(classic(vendor=GE), **attributes)
    for element, value in ((0x0D, scan), (0x3B, injection)):
        files = with_private(files, 9, "GEMS_PETD_01", element, "DT", value) if value else files
    return files


def enhanced_in(hours, **attributes):
    """The scanner's clock is at +0100, and each frame's time is written at one of these offsets."""

    def written(local, offset):
        moment = datetime.strptime(local, "%Y%m%d%H%M%S.%f").replace(tzinfo=timezone(timedelta(hours=1)))
        return f"{moment.astimezone(timezone(timedelta(hours=offset))):%Y%m%d%H%M%S%z}"

    (dataset,) = changed(exports.enhanced(), **attributes)
    dataset.DecayCorrectionDateTime = written(dataset.DecayCorrectionDateTime, hours[-1])
    for index, group in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        content = group.FrameContentSequence[0]
        content.FrameAcquisitionDateTime = written(content.FrameAcquisitionDateTime, hours[index % len(hours)])
    return [dataset]


def injected(date_time, **attributes):
    return changed(classic(), RadiopharmaceuticalStartDateTime=date_time, **attributes)


UNDATED = {"RadiopharmaceuticalStartDateTime": None}
SOUND = {
    "injection in UTC": lambda: injected("20240301090000+0000", TimezoneOffsetFromUTC="+0100"),
    "injection on the day before in UTC": lambda: injected("20240229230000+0000", TimezoneOffsetFromUTC="+1100"),
    "zone shown by the plain time": lambda: injected("20240301150000+0000"),
    "injection with the local offset": lambda: injected("20240301100000-0500"),
    "frames at several offsets": lambda: enhanced_in([0, 5.5, -8], TimezoneOffsetFromUTC="+0100"),
    "frames in UTC and no zone": lambda: enhanced_in([0], RadiopharmaceuticalStartDateTime="20240301090000+0000"),
    "date and time apart": lambda: injected("20240301"),
    "date with an offset": lambda: injected("20240301+0100"),
    "date padded with zeros": lambda: injected("20240301000000"),
    "private time in UTC": lambda: ge("20240301090200+0000", SeriesTime="093000", TimezoneOffsetFromUTC="+0100"),
    "private time of another day": lambda: ge("20190607100200"),
    "private time after the scan": lambda: ge("20240301110200"),
    "private time before the injection": lambda: ge("20240301080200"),
    "private injection of the day before": lambda: ge(None, "20240229100000", **UNDATED),
    "both private times shifted": lambda: ge("20240229100200", "20240229100000", **UNDATED),
    "series date of the day before": lambda: classic(SeriesDate="20240229"),
}
UNSOUND = {
    "date alone": (lambda: injected("20240301+0100", RadiopharmaceuticalStartTime=None), "no time of day"),
    "midnight": (lambda: injected("20240301000000", RadiopharmaceuticalStartTime=None), "00:00:00"),
    "two injection times": (lambda: injected("20240301094000"), "another injection time"),
    "injection dated a day early": (lambda: injected("20240229100000"), "24.0 h before"),
    "private time against two public ones": (lambda: ge("20240301095600"), "0009,100D"),
    "injection in UTC and no zone": (
        lambda: injected("20240301090000+0000", RadiopharmaceuticalStartTime=None),
        "zone it does not state",
    ),
    "SeriesTime against FrameReferenceTime": (
        lambda: injected("20240301090000", RadiopharmaceuticalStartTime="090000", SeriesTime="093000"),
        "contradict each other",
    ),
    "NONE with factors": (lambda: with_decay_factors(changed(classic(), DecayCorrection="NONE")), "DecayFactor"),
    "ADMIN with the factors of START": (lambda: with_decay_factors(classic(decay="ADMIN")), "DecayFactor"),
}


@pytest.mark.parametrize("case", SOUND)
def test_read_as_the_same_study(case, tmp_path):
    assert_is_the_study(save(SOUND[case](), tmp_path))


def test_midnight_in_utc_is_a_time_of_day_where_the_local_time_confirms_it(tmp_path):
    files = injected("20240301000000+0000", RadiopharmaceuticalStartTime="060000", TimezoneOffsetFromUTC="+0600")
    assert read(save(files, tmp_path)).timeline.injected() == pytest.approx(-4 * 3600, abs=300)


@pytest.mark.parametrize("case", UNSOUND)
def test_refused_with_the_cause(case, tmp_path):
    files, cause = UNSOUND[case]
    with pytest.raises(InputError, match=cause):
        read(save(files(), tmp_path)).corrected()


@pytest.mark.parametrize(
    "given", ["2024-03-01T10:00", "2024-03-01T09:00Z", "2024-03-01 04:00 -05:00", "1.3.2024 11:00 UTC+2", "09:00+00:00"]
)
def test_injected_at_honours_its_offset(given, tmp_path):
    files = injected(None, RadiopharmaceuticalStartTime=None, TimezoneOffsetFromUTC="+0100")
    assert_is_the_study(save(files, tmp_path), injected_at=given)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("2024-03-01T09:00Z", "does not state its time zone"),
        ("2024-03-01 10:00 IST", "Write its offset"),
        ("2024-03-01+01:00", "time of day"),
        (INJECTION.date(), "time of day"),
    ],
)
def test_injected_at_is_not_guessed(given, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(save(classic(), tmp_path), injected_at=given)


def test_values_corrected_to_the_assay_are_brought_to_the_given_injection(tmp_path):
    files = classic(
        VALUES * np.exp(RATE * 300), start=START + 300, decay="ADMIN", injection=INJECTION.replace(hour=9, minute=55)
    )
    assert_is_the_study(save(files, tmp_path), injected_at=str(INJECTION))


@pytest.mark.parametrize(
    ("written", "given"),
    [("20240330093000+0100", None), ("20240330093000", None), (None, "2024-03-30 09:30"), (None, "2024-03-30 08:30Z")],
)
def test_a_day_with_a_change_to_summer_time_has_23_hours(written, given, tmp_path):
    scans = []
    for day, zone in (("20240331", "+0200"), ("20240330", "+0100")):
        files = changed(
            exports.nuclear_medicine()[:1],
            RadiopharmaceuticalStartDateTime=written,
            RadiopharmaceuticalStartTime=written and "093000",
            RadionuclideHalfLife=574300,
            AcquisitionDate=day,
            AcquisitionTime="133000",
            TimezoneOffsetFromUTC=zone,
        )
        scans.append(read(save(files, tmp_path / day), injected_at=given))
    assert [scan.timeline.since_injection()[0].min() / 3600 for scan in of_one_injection(scans)] == [27, 4]


def factors_from(reference):
    """`reference` counts from the injection."""
    return np.exp(RATE * (START - reference + exports.average_time(DURATION))).tolist()


def test_a_sidecars_factors_and_series_time_outweigh_its_stated_reference(tmp_path):
    facts = {"ImageDecayCorrectionTime": 0, "DecayFactor": factors_from(0), "DecayCorrection": "START"}
    assert_is_the_study(exports.nifti(tmp_path / "a.nii", SeriesTime="10:00:00", **facts))


def test_factors_that_contradict_a_sidecar_are_refused_also_for_a_table(tmp_path, cli):
    image = exports.nifti(tmp_path / "a.nii", DecayCorrectionFactor=factors_from(-600))
    rows = "".join(f"{start}\t{start + 30}\t1\t2\n" for start in START - START[0])
    (tmp_path / "a.tsv").write_text(f"frame_start\tframe_end\ta\tb\n{rows}")
    for source in (image, tmp_path / "a.tsv"):
        assert "DecayCorrectionFactor" in cli.refusal("pet", source, "--reference", "a", "-o", tmp_path / "out")
    assert_is_the_study(image, decay_corrected_to="injection")
