"""A patient's whole export, as small as will do: therapy scans with their CTs and contours, and much else."""

from datetime import timedelta

import numpy as np
from pydicom import uid

from test_images import exports as scanners

HALF_LIFE_H, EFFECTIVE_H, MBQ = 159.528, 40.0, 7400
SHAPE = scanners.SHAPE
INSIDE = np.zeros(SHAPE, bool)
INSIDE[2:4, 2:5, 2:6] = True
START = np.where(INSIDE, 4e6, 1e6)
"""Bq/mL at the injection. It falls with one effective half-life everywhere."""
KIDNEY_TIAC_H = 4e6 * INSIDE.sum() * 0.06 * EFFECTIVE_H / np.log(2) / (MBQ * 1e6)
QUICK = {"method": "mono", "register": "off", "resolution": "off"}


def visit(files, name, **attributes):
    """In a study and a frame of reference of their own. The series' numbers are the same each day."""
    series = scanners.identifier(name, files[0].SeriesInstanceUID)
    files = scanners.changed(
        files,
        **{
            "StudyInstanceUID": scanners.identifier("study", name),
            "FrameOfReferenceUID": scanners.identifier("frame", name),
            "SeriesInstanceUID": series,
            **attributes,
        },
    )
    for number, dataset in enumerate(files):
        dataset.SOPInstanceUID = scanners.identifier(dataset.SeriesInstanceUID, number)
    return files


def spect(hours, day=0, *, series=1, scale=1, name=None, affine=scanners.AFFINE, **attributes):
    """Lu-177, corrected to an injection so many days after the first."""
    values = scale * START * 2 ** (hours / HALF_LIFE_H - hours / EFFECTIVE_H)
    injection = scanners.INJECTION + timedelta(days=day)
    files = scanners.classic(
        values[None], affine=affine, start=[hours * 3600], decay="ADMIN", series=series, injection=injection
    )
    stated = {"RadionuclideHalfLife": round(HALF_LIFE_H * 3600), "RadionuclideTotalDose": MBQ * 1e6}
    return visit(files, name or (day, hours), **stated | attributes)


def ct(hours, day=0, *, hounsfield=0, series=2, name=None, shape=SHAPE, affine=scanners.AFFINE, **attributes):
    when, files = scanners.stamp(scanners.INJECTION + timedelta(days=day, hours=hours + 0.4)), []
    for z in range(shape[0]):
        dataset = scanners.header(uid.CTImageStorage, "CT", series, **scanners.geometry(affine, z))
        dataset.update(scanners.item(RescaleSlope=1, RescaleIntercept=0, ImageType=["ORIGINAL", "PRIMARY", "AXIAL"]))
        dataset.AcquisitionDate, dataset.AcquisitionTime = when[:8], when[8:]
        del dataset.RadiopharmaceuticalInformationSequence
        scanners.set_pixels(dataset, np.broadcast_to(hounsfield, shape)[z])
        files.append(dataset)
    return visit(files, name or (day, hours), **attributes)


def contours(hours, day=0, *, region="kidney", right=5.5, series=9, name=None, **attributes):
    planes = [[(1.5, 1.5, z), (right, 1.5, z), (right, 4.5, z), (1.5, 4.5, z)] for z in (2, 3)]
    files = scanners.changed(
        scanners.structure_set({region: planes}), SeriesNumber=series, SeriesInstanceUID=scanners.identifier(series)
    )
    return visit(files, name or (day, hours), **attributes)


def diagnostic_pet():
    return visit(
        scanners.classic(scanners.VALUES[:1], start=[3600], injection=scanners.INJECTION - timedelta(days=20)),
        "staging",
    )


def save(folder, *series):
    """All in one folder, under names that say nothing."""
    return scanners.save([dataset for files in series for dataset in files], folder)
