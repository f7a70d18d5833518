"""The one error that users see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or usage. The message names the file or option, the cause and the way out."""

    def __init__(self, source: object, problem: str) -> None:
        super().__init__(str(source), problem)
        self.source, self.problem = str(source), problem

    def __str__(self) -> str:
        return f"{self.source}: {self.problem}"


@contextmanager
def reading(source: object, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `InputError`, and keep its warnings quiet."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(source, "there is no such file. Check the path.") from None
    except PermissionError:
        raise InputError(source, "permission to read it is denied. Check its permissions.") from None
    except Exception as error:
        # The library's own words could quote a patient's details from the header, so only their kind is shown.
        cause = f"it is cut off, damaged or not {kind} ({type(error).__name__})"
        raise InputError(source, f"{cause}. Copy or export it again.") from error
