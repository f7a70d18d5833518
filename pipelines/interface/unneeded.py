"""Keeps libraries from importing what the command never uses. Only the command's own process does this.

nibabel imports pydicom, if it is there, for a NIfTI extension that we do not read. SciPy imports every sub-package of
NumPy, among them its Fortran wrapper and its test tools. Together that is a quarter of a short run.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from types import FrameType

_DEFERRED = ("numpy.f2py", "numpy.testing")


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name == "pydicom" and _is_loading("nibabel"):
            raise ModuleNotFoundError(name=name)
        if name in _DEFERRED and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            return spec
        return None


def _is_loading(package: str) -> bool:
    """In this thread: another one may want pydicom for itself meanwhile."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == package):
        frame = frame.f_back
    return frame is not None


def skip_unneeded_imports() -> None:
    sys.meta_path.insert(0, _Finder())
