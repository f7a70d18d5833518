"""A later cycle that borrows the patient's own kinetics, and yields where they no longer hold."""

import numpy as np
import pytest

import tracermap
from tests import spect
from tests.spect import HOT, ORGANS, Study
from tracermap import InputError

# Half-lives that no prior for Lu-177 would guess from one scan.
OWN = ORGANS | {"kidney": (*ORGANS["kidney"][:2], (450, 24, 0.8)), "spleen": (*ORGANS["spleen"][:2], (400, 140, 1.5))}
TABLE = {"nuclide": "Lu-177", "activity": "7400MBq", "no_report": True}


def later(organs=OWN, hours=(24,), shift=(8, -5, 12)):
    """The same patient with other uptakes, lying elsewhere."""
    changed = {
        name: (np.add(centre, shift), size, (level * (0.7, 1.25)[index % 2], *rates))
        for index, (name, (centre, size, (level, *rates))) in enumerate(organs.items())
    }
    return Study(hours=hours, organs=changed, seed=5, counts=2)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder, study = tmp_path_factory.mktemp("first"), Study(organs=OWN, counts=2)
    tracermap.tia(**study.options, regions=study.regions(folder), resolution="13mm", out=folder / "out")
    return folder / "out"


def test_one_scan_gives_each_region_and_voxel_its_own_kinetics(first, tmp_path):
    study = later()
    result = tracermap.tia(**study.options, regions=study.regions(tmp_path), resolution="13mm", previous=first)
    for name, row in spect.by_region(result).items():
        assert row["tiac_pvc_h"] == pytest.approx(study.tiac(name), rel=0.1), name
        assert row["tiac_voxel_sum_h"] == pytest.approx(study.blurred_tiac(name), rel=0.08), name
        assert row["previous_weight"] > 0.8
    assert not [warning for warning in result.warnings if "beyond the last" in warning or "alone" in warning]


def test_regions_that_swap_names_are_matched_by_their_place(first, tmp_path):
    study = later()
    masks = {"spleen": study.contour("kidney"), "kidney": study.contour("spleen"), "other": study.contour("node")}
    rows = spect.by_region(tracermap.tia(**study.options, regions=study.regions(tmp_path, masks), previous=first))
    for name, organ in (("spleen", "kidney"), ("kidney", "spleen"), ("other", "node")):
        assert rows[name]["tiac_h"] == pytest.approx(study.blurred_tiac(organ), rel=0.12), name


def test_a_new_lesion_does_not_inherit_the_kinetics_of_its_place(first, tmp_path):
    study = later(OWN | {"new": ((-40, 45, -100), (13, 13, 13), (1500, 120, 3))})
    options = study.options | {"regions": study.regions(tmp_path), "resolution": "off"}
    helped, alone = (spect.by_region(tracermap.tia(**options, previous=each))["new"] for each in (first, None))
    assert helped["previous_weight"] == 0
    for column in ("tiac_h", "tiac_voxel_sum_h"):
        assert helped[column] == pytest.approx(alone[column], rel=0.03)


def test_an_earlier_table_lends_each_region_s_curve_to_its_voxels(first, tmp_path):
    study, table = later(), tracermap.tia(first / "curves.tsv", **TABLE)
    result = tracermap.tia(**study.options, regions=study.regions(tmp_path), resolution="off", previous=table)
    for name in HOT:
        assert spect.by_region(result)[name]["tiac_voxel_sum_h"] == pytest.approx(study.blurred_tiac(name), rel=0.08)
    assert any("keeps no scans" in warning for warning in result.warnings)


def curves(hours, sizes, half_lives, noise=0.0, rng=None):
    hours = np.array(hours, float)
    return {"time [h]": hours} | {
        f"organ {index} [MBq]": size
        * 0.5 ** (hours / half_life)
        * (1 + (rng.normal(0, noise, len(hours)) if rng else 0))
        for index, (size, half_life) in enumerate(zip(sizes, half_lives, strict=True))
    }


def errors(result, sizes, half_lives):
    """As shares of the truth, and in deviations."""
    truth = np.multiply(sizes, half_lives) / np.log(2) / 7400
    found, deviations = (np.array([row[name] for row in result.table]) for name in ("tiac_h", "tiac_sd_h"))
    return found / truth - 1, (found - truth) / deviations


@pytest.mark.parametrize("hours", [(24,), (96,), (24, 96)])
def test_the_deviation_covers_the_change_between_cycles(hours):
    rng, count = np.random.default_rng(1), 80
    half_lives, sizes = rng.uniform(25, 120, count), np.full(count, 50.0)
    earlier = tracermap.tia(curves((4, 24, 96, 168), sizes, half_lives, 0.03, rng), **TABLE)
    half_lives, sizes = half_lives * rng.lognormal(0, 0.1, count), sizes * rng.lognormal(0, 0.25, count)
    readings = curves(hours, sizes, half_lives, 0.03, rng)
    (helped, deviations), (alone, _) = (
        errors(tracermap.tia(readings, **TABLE, previous=each), sizes, half_lives) for each in (earlier, None)
    )
    assert np.mean(np.abs(deviations) < 2) > 0.9
    assert np.abs(helped).mean() < min(0.09, np.abs(alone).mean() + 0.005)


@pytest.mark.parametrize("hours", [(24, 168), (4, 24, 96, 168)])
def test_readings_that_contradict_the_earlier_cycle_win(hours):
    earlier = tracermap.tia(curves((4, 24, 96, 168), [50, 50], [40, 100]), **TABLE)
    result = tracermap.tia(curves(hours, [50, 50], [100, 40]), **TABLE, previous=earlier)
    shares, deviations = errors(result, [50, 50], [100, 40])
    assert np.abs(shares).max() < 0.1
    assert np.abs(deviations).max() < 2


def test_a_whole_body_curve_still_starts_at_one():
    def probe(hours, slow):
        hours = np.array(hours, float)
        return {"time [h]": hours, "whole body [FIA]": 0.7 * 0.5 ** (hours / (slow / 15)) + 0.3 * 0.5 ** (hours / slow)}

    options = {"nuclide": "Lu-177", "kind": "whole-body", "no_report": True}
    earlier = tracermap.tia(probe((1, 3, 6, 24, 48, 96, 168), 60), **options)
    (row,) = tracermap.tia(probe((48,), 66), **options, previous=earlier).table
    assert row["tiac_h"] == pytest.approx((0.7 * 66 / 15 + 0.3 * 66) / np.log(2), rel=0.06)
    assert row["amplitude"] + row["early_amplitude"] + row.get("middle_amplitude", 0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("of_earlier", "of_later", "message"),
    [
        ({"nuclide": "I-131"}, {}, "same nuclide"),
        ({"method": "trapezoid"}, {}, "no fitted curves"),
        ({"source": curves((24,), [50], [40])}, {}, "one time point"),
        ({}, {"method": "hanscheid"}, "default method"),
        ({}, {"release_limit": "10MBq"}, "--release-limit"),
        ({}, {"source": {"time [h]": [24], "liver [MBq]": [9]}}, "Name the curves alike"),
    ],
)
def test_an_earlier_cycle_that_cannot_help_is_refused(of_earlier, of_later, message):
    earlier = tracermap.tia(**{"source": curves((4, 24, 96), [50], [40]), **TABLE, **of_earlier})
    with pytest.raises(InputError, match=message):
        tracermap.tia(**{"source": curves((96,), [50], [40]), **TABLE, **of_later}, previous=earlier)
