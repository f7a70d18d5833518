"""Why a run was refused or failed, in words that may go into the log and the index."""

import re
import traceback
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydicom import dcmread

from tracermap.imaging.dicom.attributes import PYDICOM_FAULTS
from tracermap.imaging.errors import InputError
from tracermap.imaging.series import Patient

_REVEALING = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # text that a message quotes, which may come from a header
    r"|\b\d+(?:\.\d+){3,}\b"  # a UID
    r"|(?<!as in )\b(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[T ]\d\d:\d\d(?::\d\d)?)?\b"  # a date, unless it is an example
)
_LONGEST = 1000
_PACKAGE = Path(__file__).parents[2]


class Reasons:
    def __init__(self, received: Path, *others: Path) -> None:
        """Paths within these folders are made of pseudonyms, and are shown from there on."""
        self.received, self.folders = received, (received, *others)

    @cached_property
    def _patients(self) -> set[Patient]:
        """Each series may spell the name differently. An accession number is as telling as an ID."""
        found = set()
        for folder in self.received.glob("study-*/series-*"):
            with suppress(StopIteration, RecursionError, *PYDICOM_FAULTS):
                header = dcmread(next(folder.iterdir()), stop_before_pixels=True)
                found.add(Patient(*(str(header.get(f"Patient{key}") or "") for key in ("ID", "Name", "BirthDate"))))
                found.add(Patient(str(header.get("AccessionNumber") or "")))
        return found

    def of(self, error: InputError) -> str:
        text = str(error)
        for folder in self.folders:
            text = text.replace(f"{folder}: ", "").replace(f"{folder}/", "").replace(f"{folder}, ", "")
        text = _REVEALING.sub("…", text)
        for patient in self._patients:
            text = patient.redact(text)
        text = "".join(c if c.isprintable() else " " for c in text[:_LONGEST])
        return text if re.match(r"study-|series-", text) else text[:1].upper() + text[1:]


def of_a_bug(error: BaseException) -> str:
    """Its kind and place. Its message could quote a header."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(_PACKAGE)]
    place = f" at line {own[-1].lineno} of {Path(own[-1].filename).relative_to(_PACKAGE)}" if own else ""
    cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
    return f"{type(error).__name__}{cause}{place}"
