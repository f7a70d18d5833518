"""Masks that lie in the wrong place, and injection times at which no tracer arrives."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import studies
from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Facts
from tracermap.imaging.grid import Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.voxels import InMemory
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.placement import Tissue
from tracermap.pipelines.pet.arrival import check_arrival

SHAPE, MM = (48, 48, 64), 5.0


def ellipsoid(centre, radii):
    places = np.moveaxis(np.indices(SHAPE), 0, -1) * MM - np.array(SHAPE) * MM / 2
    return (((places - centre) / radii) ** 2).sum(axis=-1) <= 1


BODY, LIVER = ellipsoid(0, (200, 70, 90)), ellipsoid((-50, 0, 25), (40, 45, 50))
LUNGS = ellipsoid((50, 0, 40), (65, 40, 30)) | ellipsoid((50, 0, -40), (65, 40, 30))
KIDNEY, AIR = ellipsoid((-60, 0, -55), (30, 18, 18)), ellipsoid((0, 90, 130), 15)


def tissue(background, seed, *, shows_body):
    rng, picture = np.random.default_rng(seed), np.select([LIVER, KIDNEY, LUNGS, BODY], [8, 10, 0.0, background], 0)
    picture = rng.poisson(30 * ndimage.gaussian_filter(picture, 0.8) + 0.3 * background).astype("f4")
    voxels, grid = InMemory(picture[None]), Grid(SHAPE, np.diag([MM, MM, MM, 1]))
    return Tissue(MaskedImage("scan", grid, voxels, [], BODY, None, voxels), shows_body=shows_body)


def regions(*masks, shift=(0, 0, 0)):
    return [Region.of(str(n), n, ndimage.shift(mask, shift, order=0)) for n, mask in enumerate(masks)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("background", "shows_body"), [(3, True), (1, True), (1, False), (0, False)])
def test_cold_generous_and_slightly_shifted_masks_pass(background, shows_body, seed):
    seen, slab = tissue(background, seed, shows_body=shows_body), np.indices(SHAPE)[2] < 30
    for masks in ([BODY], [slab], [ndimage.binary_dilation(BODY, iterations=6)], [LIVER, ~BODY], [LIVER, LUNGS, AIR]):
        seen.require_under(regions(*masks), "mask")
    seen.require_under(regions(LIVER, KIDNEY, shift=(1, 1, -1)), "mask")
    seen.require_under([Region.of("Room background", 1, AIR), Region.of("left_lung", 2, LUNGS)], "mask")
    if background:
        seen.require_under(regions(LUNGS), "mask")
        seen.require_under(regions(KIDNEY, shift=(0, 0, 20)), "mask", is_reference=True)


@pytest.mark.parametrize(
    ("masks", "shift", "background", "shows_body"),
    [
        ([BODY], (0, 0, 9), 3, True),
        ([KIDNEY], (0, 20, -10), 3, True),
        ([LIVER, KIDNEY], (0, 0, 5), 1, False),
        ([LIVER, KIDNEY], (20, 0, 0), 0, False),
    ],
)
def test_misplaced_masks_are_refused(masks, shift, background, shows_body):
    with pytest.raises(InputError, match="does not lie on the tissue"):
        tissue(background, 7, shows_body=shows_body).require_under(regions(*masks, shift=shift), "mask")


@pytest.mark.parametrize("shows_body", [True, False])
@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_a_map_of_the_anatomy_that_is_upside_down_is_refused(axes, shows_body):
    left, right = (LUNGS & half for half in (np.indices(SHAPE)[2] < 32, np.indices(SHAPE)[2] >= 32))
    anatomy, seen = [LIVER, KIDNEY, left, right, BODY & ~(LIVER | KIDNEY | LUNGS)], tissue(1, 3, shows_body=shows_body)
    seen.require_under(regions(*anatomy, shift=(1, 1, -1)), "mask")
    with pytest.raises(InputError, match="does not lie on the tissue"):
        seen.require_under(regions(*(np.flip(mask, axes) for mask in anatomy)), "mask")


@pytest.mark.parametrize("levels", [(1, 2, 3), (1, 3, 3), (1, 10, 10)])
def test_organs_of_one_size_side_by_side_may_be_chosen_freely(levels):
    labels = np.pad(np.repeat([1, 2, 3], 8)[:, None, None] * np.ones((24, 20, 20), int), [(12, 12), (14, 14), (22, 22)])
    voxels, grid = InMemory(np.float32([0, *levels])[labels][None]), Grid(SHAPE, np.diag([MM, MM, MM, 1]))
    seen = Tissue(MaskedImage("scan", grid, voxels, [], BODY, None, voxels), shows_body=False)
    for masks in ([labels == 1], [np.isin(labels, (1, 2))], [labels == 1, labels == 2], [labels == 1, labels == 3]):
        seen.require_under(regions(*masks), "mask")


SECONDS = studies.frame_seconds(60)
BLOCKS = np.pad(np.repeat([1, 2], 6)[:, None, None] * np.ones((12, 10, 8)), [(8, 8), (2, 2), (2, 2)]).astype("u1")


def image(seconds=SECONDS, rates=((0.3, 0.15, 0, 1), (0.3, 0.06, 0, 1)), **sidecar):
    curves = phantoms.frame_curves(np.array(rates), seconds).T
    values = np.vstack([0 * curves[0], curves])[BLOCKS]
    return nibabel.Nifti1Image(values, np.diag([4.0, 4, 4, 1]), extra=studies.sidecar(seconds) | sidecar)


@pytest.mark.parametrize("option", ["regions", "mask", "reference"])
def test_pet_names_the_option(option):
    shifted = np.roll(BLOCKS, -6, axis=0)
    given = {"reference": BLOCKS == 1, option: shifted == 1 if option == "reference" else shifted}
    with pytest.raises(InputError, match=f"--{option}: it does not lie on the tissue"):
        tracermap.pet(image(), method="srtm", motion="off", no_report=True, **given)


def test_tacs_is_checked_too():
    with pytest.raises(InputError, match="does not lie on the tissue"):
        tracermap.tacs(image(), regions=np.roll(BLOCKS, -6, axis=0))


def test_a_dim_reference_with_a_clear_curve_is_tissue():
    dim = image(rates=((0.01, 0.1, 0, 1), (0.3, 0.1, 0, 1)))
    result = tracermap.pet(dim, regions=BLOCKS, reference="1", method="logan", motion="off", no_report=True)
    assert result.table[1]["dvr"] == pytest.approx(30, rel=0.02)


def test_dvr_from_suv_needs_no_weight_and_no_decay_reference():
    suv = image(Units="g/mL", ImageDecayCorrected=None)
    result = tracermap.pet(
        suv, regions=BLOCKS, reference="1", method="srtm", motion="off", no_report=True, weight="70kg"
    )
    assert result.table[1]["dvr"] == pytest.approx(2.5, rel=0.02) and "--weight was not used" in result.warnings[0]


EVEN = np.column_stack([np.arange(0, 3600, 60), np.arange(60, 3601, 60)]).astype(float)


@pytest.mark.parametrize("with_blood", [True, False])
@pytest.mark.parametrize(("seconds", "early"), [(SECONDS, 250), (SECONDS, 300), (SECONDS, 3600), (EVEN, 420)])
def test_an_injection_minutes_before_the_tracer_arrives_is_refused(seconds, early, with_blood):
    given = {"blood": phantoms.blood_table(180)} if with_blood else {"reference": "1"}
    given |= {"regions": BLOCKS, "method": "logan", "motion": "off", "no_report": True}
    scan = image(seconds, InjectionStart=-early)
    with pytest.raises(InputError, match="injection time"):
        tracermap.pet(scan, **given)
    if not with_blood:
        assert tracermap.pet(scan, injected_at="0s", **given).table[1]["dvr"] == pytest.approx(2.5, rel=0.05)


@pytest.mark.parametrize("first", [0, 4, 8, 14, 20])
def test_a_scan_that_starts_late_passes(first):
    assert tracermap.pet(
        image(SECONDS[first:]), regions=BLOCKS, blood=phantoms.blood_table(), method="patlak", no_report=True
    ).table


@pytest.mark.parametrize("seed", range(5))
def test_trapping_during_a_slow_infusion_passes(seed):
    rng, frames = np.random.default_rng(seed), Frames(SECONDS[:, 0] / 60, SECONDS[:, 1] / 60)
    curve = np.maximum(frames.mid - rng.uniform(0.2, 1.4), 0) ** 2 * rng.normal(1, 0.05, len(frames))
    check_arrival(Curves(curve[:, None], frames), Timeline(Facts("scan")), None)
