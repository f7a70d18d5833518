"""Maps keep what was measured, whatever else is in the scans."""

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tests.studies import LN2

HOURS = np.array([4, 24, 96, 168])
PLACE = np.indices((36, 36, 44))


def ball(centre, radius):
    return sum((axis - c) ** 2 for axis, c in zip(PLACE, centre, strict=True)) <= radius**2


ORGAN, BLADDER = ball((18, 18, 15), 14), ball((18, 18, 38), 5)
SPOTS = sum(ball((x, y, z), 1.8) for x in (13, 23) for y in (13, 23) for z in (10, 20)) > 0


def counts(level, contrast, hours=HOURS):
    """Poisson counts in an organ and in its small lesions, which wash out more slowly."""
    rng = np.random.default_rng(0)
    return [rng.poisson(level * np.where(SPOTS, contrast * 0.5 ** (t / 110), ORGAN * 0.5 ** (t / 60))) for t in hours]


def tia(scans, hours=HOURS, **options):
    images = [nibabel.Nifti1Image(1e4 * scan.astype("f4"), np.diag([5, 5, 5, 1])) for scan in scans]
    facts = studies.SCANS | {"times": [f"{hour}h" for hour in hours], "register": "off", "no_report": True}
    return tracermap.tia(images, **facts | options)


@pytest.mark.parametrize("used", [[0, 1, 2, 3], [0, 2], [1]])
@pytest.mark.parametrize("content", [[3000, 30, 5, 2], [50, 1500, 500, 50]], ids=["bladder", "bowel"])
def test_far_tissue_changes_no_voxel(used, content):
    scans, rng = np.array(counts(40, 3)), np.random.default_rng(1)
    more = scans + rng.poisson(BLADDER * np.reshape(content, (-1, 1, 1, 1)))
    alone, beside = (tia(each[used], HOURS[used]).maps["tiac"].get_fdata()[ORGAN] for each in (scans, more))
    assert np.percentile(np.abs(beside / alone - 1), 99) < 0.01


@pytest.mark.parametrize(("level", "contrast"), [(3, 5), (10, 2.5), (300, 1.3)])
def test_small_lesions_keep_their_own_curves_integral(level, contrast):
    result = tia(counts(level, contrast), regions=ORGAN.astype(int) + SPOTS)
    for row in result.table:
        assert row["tiac_voxel_sum_h"] == pytest.approx(row["tiac_h"], rel=0.05)
    assert not any("voxel sum" in warning for warning in result.warnings)


def test_one_scan_of_microspheres_is_what_was_measured_times_the_mean_life():
    (scan,) = counts(2, 5, [20])
    tiac = np.nan_to_num(tia([scan], [20], nuclide="Y-90").maps["tiac"].get_fdata())
    np.testing.assert_allclose(tiac, scan * 1e4 * 2 ** (20 / 64.1) * 64.1 / LN2 / 7.4e9, rtol=0.005)


@pytest.mark.parametrize("life", [64.1, 30])
def test_noisy_scans_of_yttrium_decide_together_whether_it_stays(life):
    rng, hours = np.random.default_rng(0), [4, 24, 72]
    result = tia([rng.poisson(5 * ORGAN * 0.5 ** (t / life)) for t in hours], hours, nuclide="Y-90")
    assert np.nanmean(result.maps["tiac"].get_fdata()[ORGAN]) == pytest.approx(5e4 * life / LN2 / 7.4e9, rel=0.06)


def test_the_run_says_where_the_map_and_the_curve_disagree():
    """Half of the region clears fast and half slowly, which one exponential can follow only voxel by voxel."""
    scans = [ORGAN * np.where(PLACE[0] < 18, 300 * 0.5 ** (t / 10), 10 * 0.5 ** (t / 120)) for t in HOURS]
    assert any("voxel sum" in warning for warning in tia(scans, regions=ORGAN, method="mono").warnings)
