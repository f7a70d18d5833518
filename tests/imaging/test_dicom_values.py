"""Where a DICOM series keeps its scale, when that is not in the usual place."""

import pytest
from pydicom import uid

from test_images.exports import VALUES, changed, classic, item, save
from tests.imaging.checks import assert_is_the_study
from tests.imaging.test_dicom import GE, TO_SUV, philips, with_decay_factors, with_private


def mapped(files, units, factor=1.0, slope=None):
    """With a mapping that gives `factor` times what the slope gave."""
    for dataset in files:
        mapping = item(RealWorldValueSlope=factor * float(dataset.RescaleSlope), RealWorldValueIntercept=0.0)
        mapping.MeasurementUnitsCodeSequence = [item(CodeValue=units, CodingSchemeDesignator="UCUM")]
        mapping.add_new("RealWorldValueFirstValueMapped", "SS", -32768)
        mapping.add_new("RealWorldValueLastValueMapped", "SS", 32767)
        dataset.RealWorldValueMappingSequence, dataset.RescaleSlope = [mapping], slope or dataset.RescaleSlope
    return files


def behind(creator, vr, value):
    """Philips' factor in the second block of its group."""
    files = with_private(classic(VALUES / 4, Units="CNTS"), 0x7053, creator, 9, vr, value)
    return with_private(files, 0x7053, "Philips PET Private Group", 9, "DS", "4")


def legacy(files):
    files = changed(files, ReferringPhysicianName="", ContentDate="20240301", ContentTime="120000")
    highdicom = pytest.importorskip("highdicom")
    return [highdicom.legacy.LegacyConvertedEnhancedPETImage(files, uid.generate_uid(), 5, uid.generate_uid(), 1)]


SOUND = {
    "a mapping in place of the slope": lambda: mapped(classic(), "Bq/ml", slope=1),
    "counts with a mapping": lambda: mapped(classic(Units="CNTS"), "kBq/ml", 1e-3, slope=1),
    "a mapping to SUV beside Bq/mL": lambda: mapped(classic(), "{SUVbw}g/ml", 7.0),
    "counts mapped to SUV": lambda: mapped(classic(decay="ADMIN", Units="CNTS"), "{SUVbw}g/ml", TO_SUV, slope=1),
    "Philips' factor and a mapping to counts": lambda: mapped(philips(0x09, 2.5), "{counts}"),
    "Philips' block after a number": lambda: behind("Archive", "DS", "3"),
    "Philips' block after text": lambda: behind("Philips Imaging DD 001", "LO", "text"),
    "legacy converted": lambda: legacy(with_decay_factors(classic())),
    "legacy converted, one acquisition time": lambda: legacy(classic(vendor=GE, AcquisitionTime="100200")),
    "legacy converted, not corrected": lambda: legacy(classic(decay="NONE")),
    "legacy converted Philips counts": lambda: legacy(philips(0x09, 2.5)),
    "legacy converted with GE's scan time": lambda: legacy(
        with_private(classic(vendor=GE, SeriesTime="095700"), 9, "GEMS_PETD_01", 0x0D, "DT", "20240301100200")
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("case", SOUND)
def test_read_as_the_same_study(case, syntax, tmp_path):
    files = SOUND[case]()
    for dataset in files:
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_is_the_study(save(files, tmp_path))
