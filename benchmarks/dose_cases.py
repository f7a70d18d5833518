"""Sources in mixed tissue, saved as folders that both tracermap and GATE read."""

import nibabel
import numpy as np
import pydicom.data

from tracermap.pipelines.demo import phantoms

NUCLIDES = {
    "I-131": (53, 131),
    "Y-90": (39, 90),
    "Tb-161": (65, 161),
    "Ho-166": (67, 166),
    "Cu-67": (29, 67),
    "Re-188": (75, 188),
}
TISSUES = {"lung": (-950, -300), "soft": (-300, 200), "bone": (200, 4000)}


def blocks(side=32):
    """Lung and bone in water, with air around. The source's activity per gram differs among them."""
    x, y, z = np.indices((side,) * 3) - (side - 1) / 2
    hounsfield = np.where(
        np.maximum(np.abs(y), np.abs(z)) < 9, np.select([x > 2, (x < -2) & (x > -7)], [-740, 1500]), 0
    )
    hounsfield[np.abs([x, y, z]).max(axis=0) > side / 2 - 2] = -1000
    return hounsfield, (x**2 + y**2 + z**2 < 25) * (1 + 0.1 * y)


def spine(side=42):
    """A real CT of a vertebra, which pydicom ships, at 2 mm. Its one slice is repeated, drifting sideways."""
    dataset = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))
    plane = (dataset.pixel_array[:126, :126] + float(dataset.RescaleIntercept)).reshape(42, 3, 42, 3).mean(axis=(1, 3))
    x, y, z = np.indices((side,) * 3)
    hounsfield = np.stack([np.roll(plane, n // 6, axis=1) for n in range(side)], axis=-1)
    return hounsfield, ((x - 10) ** 2 + (y - 14) ** 2 + (z - 20) ** 2 < 81) * (1 + 0.05 * z)


def torso_with_ct():
    """The demo's torso on 128³ voxels of 4.8 mm, and a CT that gives it lungs and a spine."""
    body = phantoms.torso((128, 128, 128))
    x, y, z = np.indices(body.labels.shape) / 64 - 1
    hounsfield = np.where((z > 0.55) & ((np.abs(x) - 0.35) ** 2 + y**2 < 0.07), -740, 30)
    return body, np.where(body.labels == 0, -1000, np.where(x**2 + (y + 0.35) ** 2 < 0.01, 500, hounsfield))


def torso():
    body, hounsfield = torso_with_ct()
    return hounsfield, body.truth * (hounsfield > -1000)


CASES = [
    *((nuclide, "blocks", blocks, 4.8) for nuclide in NUCLIDES),
    ("Y-90", "blocks", blocks, 1.0),
    ("I-131", "blocks", blocks, 1.5),
    ("I-131", "blocks", blocks, 9.6),
    ("I-131", "spine", spine, 2.0),
    ("Y-90", "spine", spine, 2.0),
    ("I-131", "torso", torso, 4.8),
]


def save(folder, hounsfield, tia, mm):
    """The regions are each tissue within the source, then each outside it."""
    folder.mkdir(parents=True, exist_ok=True)
    kinds = np.select([(hounsfield >= low) & (hounsfield < high) for low, high in TISSUES.values()], [1, 2, 3])
    for name, values in (("ct", hounsfield), ("tia", tia), ("regions", kinds + 3 * (tia == 0) * (kinds > 0))):
        nibabel.save(nibabel.Nifti1Image(values.astype("f4"), np.diag([mm, mm, mm, 1])), folder / f"{name}.nii.gz")
