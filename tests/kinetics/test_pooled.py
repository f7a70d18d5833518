import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.kinetics import Status
from tracermap.pipelines.demo import phantoms

SHAPE = (44, 50, 36)
BRAIN = np.array(list(phantoms.BRAIN.values()))
TRACERS = {
    "faster": BRAIN * [1.5, 2, 2, 3],
    "slower": BRAIN * [0.8, 0.7, 0.7, 0.8],
    "one tissue": BRAIN * [1, 0.45, 0, 1],
}


def mapped(head, **options):
    return tracermap.pet(
        studies.pet_image(head), **({} if "reference" in options else {"blood": phantoms.blood_table()}), **options
    )


@pytest.mark.parametrize(("minutes", "rmse", "bias", "lesion"), [(90, 4.5, 2, 8), (70, 5.5, 3, 10)])
def test_dv_at_voxel_noise(minutes, rmse, bias, lesion):
    head = phantoms.head(SHAPE, seed=minutes, minutes=minutes)
    found = studies.score(head, mapped(head), "dv")
    assert found["rmse"] <= rmse and found["regional bias"] <= bias and abs(found["lesion bias"]) <= lesion
    assert 90 <= found["coverage"] <= 99.5


def test_dvr_without_blood():
    head = phantoms.head(SHAPE, seed=3)
    reference = studies.cerebellum(head)
    found = studies.score(head, mapped(head, reference=reference), "dvr", head.truth / head.truth[reference].mean())
    assert found["rmse"] <= 6 and found["regional bias"] <= 4.5 and abs(found["lesion bias"]) <= 10


@pytest.mark.parametrize(
    ("tracer", "delay_s", "volume"), [("faster", -6, 0.02), ("slower", 18, 0.06), ("one tissue", 3, 0.05)]
)
def test_other_tracers_have_much_less_error_than_logan(tracer, delay_s, volume):
    head = phantoms.head(SHAPE, seed=5, rates=TRACERS[tracer], delay_s=delay_s, blood_volume=volume)
    ours, logan = (studies.score(head, mapped(head, **o), "dv") for o in ({}, {"method": "logan", "t_star": "35min"}))
    assert ours["rmse"] <= 0.6 * logan["rmse"] and abs(ours["lesion bias"]) <= 12


@pytest.mark.parametrize(("seed", "rates"), [(0, TRACERS["slower"]), (22, BRAIN)])
def test_no_bias_without_noise(seed, rates):
    head = phantoms.head((36, 40, 30), seed=seed, noise=0, rates=rates)
    assert studies.score(head, mapped(head), "dv")["regional bias"] <= 2


def test_maps_do_not_depend_on_chunks_or_workers(head):
    whole, pieces = mapped(head, workers=1), mapped(head, workers=5, memory="1MB")
    for name, image in whole.maps.items():
        np.testing.assert_array_equal(image.get_fdata(), pieces.maps[name].get_fdata())


@pytest.mark.parametrize(
    ("rates", "minutes"), [([0.1, 0.15, 0.08, 0], 90), (BRAIN[3], 10)], ids=["irreversible", "short"]
)
def test_an_undetermined_dv_gets_a_status_and_no_number_but_keeps_its_k1(rates, minutes):
    seconds = studies.frame_seconds(minutes)
    curves = phantoms.frame_curves(np.array([rates]), seconds, 0, 0.04)
    curves *= np.random.default_rng(0).normal(1, 0.02, curves.shape)
    table = studies.curve_table(curves, seconds)
    row = tracermap.pet(table, blood=phantoms.blood_table(), binding="reversible").table[0]
    assert row["status"] == Status.UNDETERMINED and np.isnan(row["dv"])
    assert row["k1"] == pytest.approx(rates[0], rel=0.06)


def test_an_irreversible_tracer_gets_no_dvr():
    seconds = studies.frame_seconds()
    curves = phantoms.frame_curves(np.array([BRAIN[4], BRAIN[2] * [1, 1, 1, 0]]), seconds, 0, 0.04)
    assert tracermap.pet(studies.curve_table(curves, seconds), reference="r0").table[1]["status"] == Status.UNDETERMINED


@pytest.mark.parametrize("name", ["dv", "dvr"])
def test_bone_beside_the_brain_leaves_the_brain_alone(head, name):
    # Bone traps a metabolite, so its input is all of the plasma's activity.
    minutes = (np.arange(5400) + 0.5) / 60
    trapped = phantoms.tissue_curves(
        np.array([[0.05, 0.1, 0.1, 0]]), phantoms.plasma(minutes) / phantoms.parent_fraction(minutes), 1 / 60
    )
    bone = np.random.default_rng(0).normal(1, 0.15, (36, 40, 3, 34)) * [trapped[a:b].mean() for a, b in head.seconds]
    images = head.image, np.concatenate([head.image, 0 * bone, bone], axis=2)
    means = []
    for image in images:
        reference = np.pad(studies.cerebellum(head), [(0, 0), (0, 0), (0, image.shape[2] - 30)])
        given = {"blood": phantoms.blood_table()} if name == "dv" else {"reference": reference}
        means.append(
            np.nanmean(
                tracermap.pet(studies.pet_image(head, image), **given).maps[name].get_fdata()[..., :30][head.labels > 0]
            )
        )
    assert means[1] == pytest.approx(means[0], rel=0.02)
