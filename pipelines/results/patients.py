"""Whether two results are of the same patient, told without storing who that is."""

from collections.abc import Iterable
from dataclasses import dataclass

from tracermap.imaging.series import Patient
from tracermap.pipelines.options.index import keyed_hash


@dataclass(frozen=True, order=True)
class PatientMark:
    """Hashes of the ID and the name, keyed with the secret of one account. Another account's cannot be compared."""

    account: str
    identifier: str
    name: str

    @property
    def as_patient(self) -> Patient:
        return Patient(self.identifier, self.name)


def marks_of(patients: Iterable[Patient]) -> set[PatientMark]:
    def hashed(text: str) -> str:
        return keyed_hash(f"patient {text}") if text else ""

    known = [each for each in patients if each.identifier or each.name]
    return {PatientMark(keyed_hash("account"), hashed(each.identifier), hashed(each.name.lower())) for each in known}


def are_of_different_patients(first: set[PatientMark], second: set[PatientMark]) -> bool:
    """A run may have several marks, since contours from another system may spell the ID in their own way."""
    pairs = [(one.as_patient, other.as_patient) for one in first for other in second if one.account == other.account]
    return bool(pairs) and all(one.differs_from(other) for one, other in pairs)
