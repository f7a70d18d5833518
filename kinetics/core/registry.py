"""Models by name: ours, and those that other packages add through the `tracermap.models` entry points.

A model is imported only when it is used, which keeps the command's start quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.options import ModelOption

ENTRY_POINTS = "tracermap.models"


@dataclass(frozen=True)
class Registry:
    base: str
    """The class that these models extend, as `module:name`. It tells a PET plug-in from a therapy one."""
    built_in: Mapping[str, str]
    """Each method's class, as `module:name`. A plug-in cannot take one of these names."""
    options: tuple[ModelOption, ...]
    """All that the built-in models declare."""

    def load(self, name: str) -> Any:
        """The class of a method."""
        if name in self.built_in:
            return resolve_name(self.built_in[name])
        entry = self._entry_points().get(name)
        if entry is None or not self._extends_base(model := _loaded(entry)):
            names = ", ".join([*self.built_in, *self.plug_ins()])
            raise ModelError(f"{name!r} is not one of {names}. Choose among them.")
        return model

    def plug_ins(self) -> dict[str, Any]:
        """The classes that other packages offer. One that is broken does not hide the others."""
        models = {}
        for name, entry in self._entry_points().items():
            try:
                models[name] = _loaded(entry)
            except ModelError:
                continue  # its fault is reported when it is asked for by name
        return {name: model for name, model in models.items() if self._extends_base(model)}

    def _entry_points(self) -> dict[str, Any]:
        from importlib.metadata import entry_points

        found = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINTS)}
        return {name: found[name] for name in sorted(found) if name not in self.built_in}

    def _extends_base(self, model: Any) -> bool:
        return isinstance(model, type) and issubclass(model, resolve_name(self.base))


def _loaded(entry: Any) -> Any:
    try:
        return entry.load()
    except Exception as error:  # importing another package's code can raise anything
        package = entry.dist.name if entry.dist else entry.module
        raise ModelError(
            f"the plug-in {entry.name!r} could not be loaded ({error!r}). Repair or reinstall {package}."
        ) from error
