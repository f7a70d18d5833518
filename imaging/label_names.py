"""The names of a label map's labels: from a table beside it, from its header, or from FreeSurfer's colour table."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.formats.volumes import nibabel_faults
from tracermap.imaging.sidecar import inherited, stem
from tracermap.imaging.sniff import Kind, is_gzipped
from tracermap.imaging.tables.sheet import read_sheet
from tracermap.imaging.text import read_text

_COLOUR_TABLE = "FreeSurferColorLUT.txt"
_OWN_COLOUR_TABLES = (".ctab", ".lut", "_LUT.txt", "LUT.txt")
_FREESURFER_FILE = re.compile(r"aseg|aparc|wmparc|gtmseg|synthseg|ribbon", re.IGNORECASE)
_IN_EVERY_BRAIN, _OBSOLETE = {2, 41, 10, 49}, {1, 6, 40, 45}
"""FreeSurfer's white matter and thalami, and the exteriors, which it no longer labels but any numbered atlas has."""
_COLOUR_LINE = re.compile(r"^\s*(\d+)\s+(\S+)(?:\s+\d+){3}", re.MULTILINE)


def label_names(path: Path, kind: Kind, labels: Collection[int]) -> tuple[dict[int, str], list[Path]]:
    """The names of a volume's `labels`, and the other files that gave them."""
    tables = [*inherited(path, "dseg.tsv"), path.with_name(f"{stem(path)}.tsv")]
    if tables := [table for table in tables if table.is_file()][-1:]:
        return _from_table(tables[0]), tables
    if kind is Kind.NIFTI and (names := _from_header(path)):
        return names, []
    if tables := [table for table in _colour_tables(path, kind, set(labels)) if table.is_file()][:1]:
        return _from_colour_table(tables[0]), tables
    return {}, []


def _from_table(path: Path) -> dict[int, str]:
    sheet = read_sheet(path, ("index", "label", "id").__contains__, "index and name")
    index, name = sheet.find("index", "id", "label"), sheet.find("name", "region", "label")
    if index is None or name is None or index is name:
        raise InputError(path, "it needs index and name columns to name the labels. Add them, or move the file away.")
    return {
        int(label): text for label, text in zip(sheet.numbers(index), name.cells, strict=True) if label > 0 and text
    }


def _from_header(path: Path) -> dict[int, str]:
    """TotalSegmentator and Connectome Workbench keep a table of labels, as XML, in an extension of the header."""
    import gzip

    import nibabel

    opened = gzip.open if is_gzipped(path) else open
    with reading(path, "NIfTI", *nibabel_faults()), opened(path, "rb") as file:
        is_second = nibabel.Nifti2Header.may_contain_header(file.read(nibabel.Nifti2Header.sizeof_hdr))
        file.seek(0)
        header = (nibabel.Nifti2Header if is_second else nibabel.Nifti1Header).from_fileobj(file, check=False)
    for content in (bytes(extension.content) for extension in header.extensions):
        if found := re.search(rb"<LabelTable>.*</LabelTable>", content, re.DOTALL):
            with reading(path, "NIfTI with a sound table of labels", ElementTree.ParseError):
                entries = ElementTree.fromstring(found[0]).iter("Label")
            names = {entry.get("Key", ""): (entry.text or "").strip() for entry in entries}
            return {int(key): name for key, name in names.items() if key.isdecimal() and name}
    return {}


def _colour_tables(path: Path, kind: Kind, labels: set[int]) -> list[Path]:
    """The general table has a name for nearly any number, so it must not name labels that are not FreeSurfer's."""
    tables = [path.with_name(stem(path) + ending) for ending in _OWN_COLOUR_TABLES]
    if labels != {1}:
        tables.append(path.with_name(_COLOUR_TABLE))
        is_plausible = (kind is Kind.MGH or labels >= _IN_EVERY_BRAIN) and not labels & _OBSOLETE
        if (home := os.environ.get("FREESURFER_HOME")) and (is_plausible or _FREESURFER_FILE.search(path.name)):
            tables.append(Path(home, _COLOUR_TABLE))
    return tables


def _from_colour_table(path: Path) -> dict[int, str]:
    if not (lines := _COLOUR_LINE.findall(read_text(path))):
        raise InputError(path, "it has no lines of a label, a name and a colour. Correct it, or move the file away.")
    return {int(label): name for label, name in lines}
