"""What a report keeps of an image."""

import numpy as np
import pytest

from tracermap.imaging.grid import Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import InMemory
from tracermap.kinetics import Quantity
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.quantities import DELAY
from tracermap.pipelines.engine import voxel_curves
from tracermap.pipelines.engine.image import MaskedImage, Segment
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.viewer import viewer_data
from tracermap.pipelines.results.maps import Map, View


def maps_of(grid, **values):
    return {
        name: Map(Quantity(name, "1", name), grid, InMemory(each[None].astype("f4"))) for name, each in values.items()
    }


@pytest.mark.parametrize("seed", range(4))
def test_a_blocks_curve_is_the_mean_of_its_masked_voxels_in_one_bed(seed, monkeypatch):
    monkeypatch.setattr(voxel_curves, "_MOST_VALUES", 1500)
    rng = np.random.default_rng(seed)
    grid = Grid(tuple(rng.integers(9, 16, 3).tolist()), np.diag([*rng.uniform(1, 4, 3), 1]))
    values, mask = rng.uniform(1, 9, (5, *grid.shape)).astype("f4"), rng.random(grid.shape) < 0.7
    beds = [
        Segment(part, Frames(np.arange(5.0) + n / 2, np.arange(5.0) + n / 2 + 0.5))
        for n, part in enumerate([slice(0, 5), slice(5, grid.shape[0])])
    ]
    image = MaskedImage("scan", grid, InMemory(values), beds, mask, None, InMemory(values[:1]))
    found = voxel_curves.voxel_curves(image, View.around(grid, mask), maps_of(grid, a=values[0])["a"], None, "", 1)
    for bed, blocks in zip(beds, found.blocks, strict=True):
        assert blocks.times == pytest.approx(bed.timing.mid) and max(blocks.lattice.step) > 1
        curves = (blocks.measured.astype("u4") << 16).view("f4").T
        for cell, curve in zip(np.argwhere(blocks.inside), curves, strict=True):
            own, first = np.zeros_like(mask), blocks.lattice.start + cell * blocks.lattice.step
            own[tuple(map(slice, first, first + blocks.lattice.step))] = True
            own[bed.slices.stop :] = False
            assert curve == pytest.approx(values[:, own & mask].mean(axis=1), rel=0.004)


@pytest.mark.parametrize("middle", [-20, 0, 8])
def test_the_scale_of_delays_reaches_the_negative_ones(middle):
    delays = np.random.default_rng(0).normal(middle, 4, (1, 20, 20, 20)).astype("f4")
    low, high = Map(DELAY, Grid((20, 20, 20), np.eye(4)), InMemory(delays)).window
    assert low < 0 and np.mean((delays >= low) & (delays <= high)) > 0.98


def test_a_cell_names_every_region_that_holds_it():
    rng, grid = np.random.default_rng(0), Grid((6, 7, 8), np.eye(4))
    masks = rng.random((5, *grid.shape)) < 0.4
    regions = [Region.of(str(n), n, mask) for n, mask in enumerate(masks)]
    labels, members = Scene.of(View.around(grid, masks.any(0)), maps_of(grid, a=masks[0]), [], regions, None).labels
    assert all(members[labels[cell]] == np.flatnonzero(masks[:, *cell]).tolist() for cell in np.ndindex(grid.shape))


def test_maps_that_fill_a_typical_grid_with_noise_leave_the_page_under_20_mb():
    rng, grid = np.random.default_rng(0), Grid((63, 128, 128), np.eye(4))
    maps = maps_of(grid, **{f"{name}{end}": rng.lognormal(0, 1, grid.shape) for name in "abcd" for end in ("", "_sd")})
    scene = Scene.of(View.around(grid, np.ones(grid.shape, bool)), maps, [], [], None)
    # Curves, backdrops, pictures and charts take up to 7 MB.
    assert len(str(viewer_data(scene))) < 13e6
