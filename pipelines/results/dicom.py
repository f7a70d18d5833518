"""A result's maps as DICOM."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

from pydicom.uid import generate_uid

from tracermap.imaging.dicom import write
from tracermap.imaging.dicom.parametric_map import write_parametric_map
from tracermap.imaging.series import Series
from tracermap.pipelines.results.maps import Map

_NOT_MEASUREMENTS = ("status", "model", "extrapolated", "density")


def write_dicom(folder: Path, maps: Mapping[str, Map], series: Series) -> None:
    assert series.dicom is not None
    source = deepcopy(series.dicom)
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID"):
        if not source.get(keyword):
            setattr(source, keyword, generate_uid())
    folder.mkdir()
    layers = [layer for name, layer in maps.items() if name not in _NOT_MEASUREMENTS and not name.endswith("_sd")]
    for index, layer in enumerate(layers):
        quantity, number = layer.quantity, 9000 + 10 * index
        volume = write.Volume(layer.voxels.read_frame(0), layer.grid, quantity.title, quantity.units, layer.window)
        # The libraries' complaints about a source's values would put the patient's name in the log.
        with warnings.catch_warnings(action="ignore"):
            write.write_classic(folder / quantity.name, volume, source, number + 1)
            write_parametric_map(folder / f"{quantity.name}_parametric_map.dcm", volume, source, number + 2)
            if quantity.units == "Gy":
                is_weighted = quantity.title.startswith("RBE")
                write.write_rtdose(folder / "rtdose.dcm", volume, source, number + 3, is_weighted=is_weighted)
