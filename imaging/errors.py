"""The one error that users see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or usage. The message names the file or option, the cause and the way out.

    Parameters
    ----------
    source : object
        The file or option at fault.
    problem : str
        The cause and the way out.
    """

    def __init__(self, source: object, problem: str) -> None:
        super().__init__(str(source), problem)
        self.source, self.problem = str(source), problem

    def __str__(self) -> str:
        return f"{self.source}: {self.problem}"


@contextmanager
def reading(source: object, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn a file's faults into an `InputError`, and keep the library's warnings quiet.

    `faults` are what the library raises for a bad file, beside the system's own errors. Where they include such
    general ones as `ValueError`, the block must hold only the library's call, or our own bugs would pass for damage.
    """
    damage: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(source, "there is no such file. Check the path.") from None
    except PermissionError:
        raise InputError(source, "permission to read it is denied. Check its permissions.") from None
    except damage as error:
        # The library's own words could quote a patient's details from the header, so only their kind is shown.
        cause = f"it is cut off, damaged or not {kind} ({type(error).__name__})"
        raise InputError(source, f"{cause}. Copy or export it again.") from error
