import nibabel
import pytest

from test_images import exports
from tracermap.imaging.load import load_study
from tracermap.imaging.overrides import Overrides


def read(source, series=None, **overrides):
    return load_study(source if isinstance(source, list) else [source], Overrides(**overrides), series)


def assert_is_the_study(source, start=exports.START, **options):
    series = read(source, **options)
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image(series.corrected().read().T, series.grid.affine))
    assert image.affine == pytest.approx(exports.AFFINE, abs=1e-3)
    assert pytest.approx(exports.VALUES, rel=5e-4) == image.get_fdata().T
    first, last = series.timeline.since_injection()
    assert (first - start.reshape(3, -1)) == pytest.approx(0, abs=0.01)
    assert (last - first - exports.DURATION[:, None]) == pytest.approx(0, abs=0.01)
