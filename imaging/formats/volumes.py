"""The formats that hold a header and a plain array: NIfTI in one file or two, Analyze, and FreeSurfer's MGH."""

import gzip
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import NO_SPACE, SCANNER_SPACE, Grid
from tracermap.imaging.series import MOST_FRAMES
from tracermap.imaging.sniff import Kind, header_beside, is_gzipped, kind_of, other_half
from tracermap.imaging.voxels import GzipFile, InMemory, RawFile, Voxels, scaled

_BEST_GZIP_RATIO = 1100
_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""In a metre and in a micron, by their codes in the header."""
_FINEST_MM = 0.02
_MGH_HEADER_BYTES = 90


class Volume(NamedTuple):
    grid: Grid
    voxels: Voxels
    files: list[Path]
    kind: Kind


def nibabel_faults() -> tuple[type[Exception], ...]:
    """What nibabel raises for a damaged file. Catch these around its own calls only."""
    from nibabel.filebasedimages import ImageFileError
    from nibabel.freesurfer.mghformat import MGHError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    own = (ImageFileError, HeaderDataError, WrapStructError, MGHError)
    return (*own, EOFError, zlib.error, LookupError, OverflowError, TypeError, ValueError)


def open_volume(path: Path) -> Volume:
    """Either half of a pair may be named."""
    kind = kind_of(path)
    files = _pair(path) if kind in (Kind.PAIR, Kind.ANALYZE) else [path]
    with reading(path, kind.value if kind in (Kind.ANALYZE, Kind.MGH) else "NIfTI", *nibabel_faults()):
        header = _header(files[0], kind)
        dimensions, dtype, offset = header.get_data_shape(), header.get_data_dtype(), int(header.get_data_offset())
        (slope, intercept), affine = header.get_slope_inter(), header.get_best_affine()
    shape, data = _shape(path, dimensions), files[-1]
    if kind is Kind.ANALYZE:
        grid, files = _analyze_grid(path, shape[1:], affine, files)
    elif kind is not Kind.MGH and not (header["sform_code"] or header["qform_code"]):
        raise InputError(path, "it has neither sform nor qform, so its orientation is unknown. Set one of them.")
    else:
        grid = _grid(path, shape[1:], affine, header)
    if dtype.kind not in "iuf":
        raise InputError(path, f"its voxels are of type {dtype}, not plain numbers. Export it as floats.")
    raw, zipped = RawFile(data.absolute(), shape, dtype, offset), is_gzipped(data)
    if offset < 0 or raw.position(shape[0], 0) > data.stat().st_size * (_BEST_GZIP_RATIO if zipped else 1):
        raise InputError(
            data, "it is cut off: it is too short for the dimensions in its header. Copy or export it again."
        )
    return Volume(grid, scaled(GzipFile(raw) if zipped else raw, slope or 1.0, intercept or 0.0), files, kind)


def in_memory(image: Any, name: str) -> tuple[Grid, Voxels]:
    if getattr(image, "affine", None) is None:
        raise InputError(name, "it has no affine. Wrap the array, as in nibabel.Nifti1Image(array, affine).")
    shape = _shape(name, image.shape)
    with reading(name, "an image", *nibabel_faults()):
        array = np.asanyarray(image.dataobj)
    return _grid(name, shape[1:], image.affine, getattr(image, "header", None)), InMemory(array.T.reshape(shape))


def _pair(path: Path) -> list[Path]:
    header = header_beside(path) or path
    if (data := path if header != path else other_half(path, ".hdr", ".img")) is None:
        raise InputError(path, "it is only a header, and its .img file is not beside it. Copy both files.")
    return [header, data]


def _header(path: Path, kind: Kind) -> Any:
    """nibabel's own `load` goes by the file's ending."""
    import nibabel
    from nibabel.freesurfer.mghformat import MGHHeader

    with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    if kind is Kind.MGH:
        return MGHHeader(start[:_MGH_HEADER_BYTES])
    if kind is Kind.ANALYZE:
        chosen = nibabel.Spm2AnalyzeHeader
    elif nibabel.Nifti2Header.may_contain_header(start):
        chosen = nibabel.Nifti2Header if kind is Kind.NIFTI else nibabel.nifti2.Nifti2PairHeader
    else:
        chosen = nibabel.Nifti1Header if kind is Kind.NIFTI else nibabel.nifti1.Nifti1PairHeader
    return chosen(start[: chosen.sizeof_hdr])


def _grid(source: object, shape: tuple[int, ...], affine: Any, header: Any) -> Grid:
    """NIfTI's header also gives the unit of length, and the space that the coordinates are in."""
    if not hasattr(header, "get_xyzt_units"):
        return Grid.checked(source, shape, affine)
    to_millimetres = np.diag([*[_MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)] * 3, 1.0])
    space = int(header["sform_code"] or header["qform_code"]) or SCANNER_SPACE
    grid = Grid.checked(source, shape, to_millimetres @ affine)
    if int(header["xyzt_units"]) % 8 == 0 and max(grid.spacing) < _FINEST_MM:
        raise InputError(source, "its voxel size seems to be in metres, and it states no unit. Set its xyzt_units.")
    return replace(grid, space=space)


def _analyze_grid(path: Path, shape: tuple[int, ...], affine: Any, files: list[Path]) -> tuple[Grid, list[Path]]:
    """The header has no orientation. SPM keeps one in a `.mat` file; without it, the format's nominal one stands in."""
    matrix = files[0].with_suffix(".mat")
    if not matrix.is_file():
        return replace(Grid.checked(path, shape, affine), space=NO_SPACE, is_oriented=False), files
    import nibabel
    from scipy.io.matlab import MatReadError

    with reading(matrix, "SPM's orientation file", MatReadError, NotImplementedError, *nibabel_faults()):
        affine = nibabel.Spm2AnalyzeImage.from_filename(files[0]).affine
    return Grid.checked(path, shape, affine), [*files, matrix]


def _shape(source: object, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) < 3 or np.prod(shape[4:]) > 1 or not 0 < (*shape, 1)[3] <= MOST_FRAMES:
        raise InputError(
            source, f"its shape {shape} is not that of a volume with up to {MOST_FRAMES} frames. Check the file."
        )
    return tuple(int(n) for n in (*shape, 1)[3::-1])
