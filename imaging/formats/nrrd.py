"""NRRD label maps, as 3D Slicer saves them."""

import re
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.resample import grid_of

_BEST_GZIP_RATIO = 1100


class Nrrd:
    """A file whose header has been read."""

    def __init__(self, path: Path) -> None:
        import SimpleITK as sitk

        self._path, self._reader = path, sitk.ImageFileReader()
        with reading(path, "NRRD", RuntimeError):
            size = path.stat().st_size
            self._reader.SetImageIO("NrrdImageIO")  # whatever the file is called
            self._reader.SetFileName(str(path))
            self._reader.ReadImageInformation()
        if self._reader.GetDimension() != 3:
            raise InputError(path, "it is not a volume of three dimensions. Save the segmentation as a label map.")
        self.grid: Grid = grid_of(self._reader, path)
        self.nbytes: int = 4 * self.grid.size * self._reader.GetNumberOfComponents()
        if self.grid.size > _BEST_GZIP_RATIO * size and path.suffix.lower() != ".nhdr":
            raise InputError(path, "it is cut off: it is too short for the dimensions in its header. Copy it again.")

    def layers(self) -> Array:
        """Shaped (layers, z, y, x). Slicer stores overlapping segments in layers, each a label map of its own."""
        import SimpleITK as sitk

        with reading(self._path, "NRRD", RuntimeError):
            values = sitk.GetArrayFromImage(self._reader.Execute())
        return np.asarray(np.moveaxis(values, -1, 0) if values.ndim == 4 else values[None])

    def names(self) -> dict[tuple[int, int], str]:
        """The segments' names, by layer and label."""
        meta: dict[str, str] = {key: self._reader.GetMetaData(key) for key in self._reader.GetMetaDataKeys()}
        is_layered, names = self._reader.GetNumberOfComponents() > 1, {}
        for key, name in meta.items():
            if found := re.fullmatch(r"(Segment(\d+)_)Name", key):
                layer = meta.get(f"{found[1]}Layer", str(found[2]) if is_layered else "0")
                label = meta.get(f"{found[1]}LabelValue", "1")
                if not (layer.strip().isdecimal() and label.strip().isdecimal()):
                    raise InputError(self._path, "a segment's layer or label is not a number. Save it again.")
                names[int(layer), int(label)] = name
        return names
