"""The numba settings of every kernel, and a cache of compiled code that no damage can stop a run with."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_SEAL = b"\ncrc32:"


def compiled(function: Function) -> Function:
    kernel = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install nor the home folder can hold a cache
        kernel._cache = _Cache(function)
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _Files(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged file counts as absent, so its kernel is compiled again and the file replaced."""

    def _dump(self, content: Any) -> bytes:
        data: bytes = super()._dump(content)
        return data + _SEAL + b"%08x" % zlib.crc32(data)

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # decoding damaged bytes can raise anything
            return {}

    def _load_data(self, name: str) -> Any:
        with suppress(Exception), open(self._data_path(name), "rb") as file:  # noqa: PTH123
            # A file that is cut short fails to decode. Damage within the machine code would not, and could crash.
            content = file.read()
            data, is_sealed, checksum = content.rpartition(_SEAL)
            if b"_numba_hashsecret" in content:  # the one symbol that numba defines only when it imports a module
                import_module("numba.cpython.hashing")
            if not is_sealed or zlib.crc32(data) == int(checksum, 16):
                return super()._load_data(name)
        return None


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first spend a tenth of a second importing its compiler. Cached code needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled_code: Any) -> None:
        with suppress(OSError):  # a full disk costs only time
            super().save_overload(signature, compiled_code)
