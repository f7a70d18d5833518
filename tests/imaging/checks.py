import nibabel
import pytest

from test_images import exports
from tracermap.pipelines.export.options import CONVERT
from tracermap.pipelines.sources import open_study


def read(source, series=None, **overrides):
    options = CONVERT.parse({"source": source, "series": series, **overrides}).options
    return open_study(options.source, options.reading)


def assert_is_the_study(source, start=exports.START, **options):
    series = read(source, **options)
    image = nibabel.as_closest_canonical(nibabel.Nifti1Image(series.corrected().read().T, series.grid.affine))
    assert image.affine == pytest.approx(exports.AFFINE, abs=1e-3)
    assert pytest.approx(exports.VALUES, rel=5e-4) == image.get_fdata().T
    first, last = series.timeline.since_injection()
    assert (first - start.reshape(3, -1)) == pytest.approx(0, abs=0.01)
    assert (last - first - exports.DURATION[:, None]) == pytest.approx(0, abs=0.01)
