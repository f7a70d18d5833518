"""A report's summary as a Basic Text SR, which a PACS shows as text beside the maps."""

from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset, uid

from tracermap.imaging.dicom.write import item, new_series

_SCHEME = "99TRACERMAP"
"""The standard has no codes for these headings. A private scheme's name starts with 99 (PS3.3 8.2)."""


def write_summary(
    path: Path,
    description: str,
    sections: Sequence[tuple[str, Sequence[str]]],
    maps: Sequence[Dataset],
    replaced: Sequence[Dataset] = (),
) -> None:
    """Each section is a heading with its lines. `maps` and `replaced` are the headers of the objects that it describes,
    and of the summaries that it follows.
    """
    number = max(int(each.SeriesNumber) for each in maps) + 1
    dataset = new_series(maps[0], uid.BasicTextSRStorage, "SR", number, _on_one_line(description))
    del dataset.FrameOfReferenceUID, dataset.PositionReferenceIndicator
    del dataset.SamplesPerPixel, dataset.PhotometricInterpretation
    dataset.update(
        item(
            SOPInstanceUID=uid.generate_uid(),
            InstanceNumber=1,
            ContentDate=dataset.SeriesDate,
            ContentTime=dataset.SeriesTime,
            CompletionFlag="COMPLETE",
            VerificationFlag="UNVERIFIED",
            ReferencedPerformedProcedureStepSequence=[],
            PerformedProcedureCodeSequence=[],
            CurrentRequestedProcedureEvidenceSequence=_references(maps),
            CodingSchemeIdentificationSequence=[item(CodingSchemeDesignator=_SCHEME, CodingSchemeName="tracermap")],
            ValueType="CONTAINER",
            ConceptNameCodeSequence=[
                item(CodeValue="18748-4", CodingSchemeDesignator="LN", CodeMeaning="Diagnostic Imaging Report")
            ],
            ContinuityOfContent="SEPARATE",
            ContentSequence=[_text(heading, lines) for heading, lines in sections if lines],
        )
    )
    if replaced:
        dataset.PredecessorDocumentsSequence = _references(replaced)
    dataset.save_as(path, enforce_file_format=True)


def _on_one_line(text: str) -> str:
    """Control characters are not allowed in DICOM text, and a backslash would split a value."""
    return "".join(c if c.isprintable() and c != "\\" else " " for c in text)


def _text(heading: str, lines: Sequence[str]) -> Dataset:
    code = "_".join(heading.upper().split())[:16]
    return item(
        RelationshipType="CONTAINS",
        ValueType="TEXT",
        ConceptNameCodeSequence=[item(CodeValue=code, CodingSchemeDesignator=_SCHEME, CodeMeaning=heading[:64])],
        TextValue="\r\n".join(map(_on_one_line, lines)),
    )


def _references(headers: Sequence[Dataset]) -> list[Dataset]:
    """By study and series, as the Hierarchical SOP Instance Reference Macro has them."""
    studies: dict[str, dict[str, list[Dataset]]] = {}
    for each in headers:
        instance = item(ReferencedSOPClassUID=each.SOPClassUID, ReferencedSOPInstanceUID=each.SOPInstanceUID)
        studies.setdefault(each.StudyInstanceUID, {}).setdefault(each.SeriesInstanceUID, []).append(instance)
    return [
        item(
            StudyInstanceUID=study,
            ReferencedSeriesSequence=[item(SeriesInstanceUID=k, ReferencedSOPSequence=v) for k, v in series.items()],
        )
        for study, series in studies.items()
    ]
