"""A file and its sidecar, written among the user's own files. The sidecar shows later that both are ours."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path

from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nifti
from tracermap.imaging.sidecar import Sidecar, read_json, stem
from tracermap.pipelines.results.publish import Destination, LooseFiles, checksum
from tracermap.pipelines.results.record import write_json

_OF_DATA, _OF_SIDECAR = "ConversionDataCRC32", "ConversionSidecarCRC32"


def publish_pair(
    path: Path, overwrite: bool, write: Callable[[Path], None], sidecar: Sidecar, inputs: list[Path]
) -> list[str]:
    """Gives the warnings."""
    beside = path.with_name(f"{stem(path)}.json")

    def write_both(folder: Path) -> None:
        write(folder / path.name)
        write_json(staged := folder / beside.name, content := sidecar | {_OF_DATA: checksum(folder / path.name)})
        write_json(staged, content | {_OF_SIDECAR: _content_checksum(read_json(staged))})

    def is_ours(file: Path) -> bool:
        stated = _stated(beside)
        if stated.get("ConversionSoftware") != "tracermap":
            return False
        if file.name == path.name:
            return _OF_DATA not in stated or stated[_OF_DATA] == checksum(file)  # release 0.1.0 kept no checksum
        # The sidecar of study.nii.gz has the same name as that of study.tsv.
        others = [path.with_name(stem(path) + end) for end in (*nifti.ENDINGS, ".tsv") if not path.name.endswith(end)]
        return not any(other.is_file() and checksum(other) == stated.get(_OF_DATA) for other in others)

    def is_edited(file: Path) -> bool:
        stated = _stated(file) if file.name == beside.name else {}
        return _OF_SIDECAR in stated and stated.pop(_OF_SIDECAR) != _content_checksum(stated)

    files = LooseFiles([beside.name, path.name], is_ours, is_edited)
    with Destination(path.parent, overwrite, path.name, files) as destination:
        destination.publish(write_both, inputs)
    return destination.warnings


def _stated(path: Path) -> Sidecar:
    try:
        return read_json(path)
    except InputError:
        return {}


def _content_checksum(sidecar: Sidecar) -> str:
    return f"{zlib.crc32(json.dumps(sidecar, sort_keys=True).encode()):08x}"
