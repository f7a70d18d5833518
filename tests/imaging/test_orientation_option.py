import nibabel
import numpy as np
import pytest

from test_images import exports
from tests.imaging.checks import assert_is_the_study, read
from tests.imaging.test_formats import FACTS, written
from tracermap.imaging.errors import InputError


def test_ecat_and_analyze_take_the_orientation_that_is_given(tmp_path):
    assert_is_the_study(exports.ecat(tmp_path / "a.v", 2, np.s_[:, ::-1]), orientation="rps")
    assert_is_the_study(written(nibabel.AnalyzeImage, exports.VALUES, tmp_path / "a.hdr"), orientation="RAS", **FACTS)


@pytest.mark.parametrize(("axes", "cause"), [("LAS", "its own orientation"), ("LRS", "one each")])
def test_it_is_refused_where_it_is_wrong_or_of_no_use(axes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(exports.nifti(tmp_path / "a.nii"), orientation=axes)
