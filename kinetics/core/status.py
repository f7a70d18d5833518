"""The status that every voxel and region gets."""

from enum import IntEnum


class Status(IntEnum):
    """Why a curve has no value (1 to 9), or what qualifies the value that it has (10 and above).

    `docs/outputs.md` lists the codes.
    """

    FITTED = 0
    OUTSIDE_MASK = 1
    MISSING_DATA = 2
    NO_SIGNAL = 3
    NOT_PHYSICAL = 4
    UNDETERMINED = 5
    TOO_FEW_POINTS = 6
    OUTSIDE_VALID_TIMES = 7
    RATE_AT_BOUND = 10
    OUTSIDE_PRIOR = 11
    ONLY_MONO_TESTABLE = 12
    FEWER_SCANS = 13
    POOR_FIT = 14
    CUT_OFF = 15

    @property
    def text(self) -> str:
        """The meaning in words."""
        return _STATUS_TEXT[self]

    @property
    def has_value(self) -> bool:
        """Whether a curve with this status has estimates."""
        return not Status.OUTSIDE_MASK <= self < Status.RATE_AT_BOUND


_STATUS_TEXT = {
    Status.FITTED: "fitted",
    Status.OUTSIDE_MASK: "outside the mask",
    Status.MISSING_DATA: "missing data",
    Status.NO_SIGNAL: "no signal",
    Status.NOT_PHYSICAL: "the fit gave no physical value",
    Status.UNDETERMINED: "not determined by this scan: irreversible tracer, or scan too short",
    Status.TOO_FEW_POINTS: "too few points for this method",
    Status.OUTSIDE_VALID_TIMES: "the reading is too early or too late for this method",
    Status.RATE_AT_BOUND: "a rate is at its bound",
    Status.OUTSIDE_PRIOR: "outside the prior: value from the readings alone",
    Status.ONLY_MONO_TESTABLE: "too few points to test any curve but mono",
    Status.FEWER_SCANS: "outside some scans: value from the others",
    Status.POOR_FIT: "the model fits poorly",
    Status.CUT_OFF: "cut by the edge of the scans: value of the part within",
}
