"""A job as users call it, and the one place where its options are checked and parsed."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime, time
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic

from tracermap.imaging.errors import InputError
from tracermap.kinetics.core.registry import Registry
from tracermap.pipelines.options.declaration import Option, Options, assembled, declared, flag
from tracermap.pipelines.options.extras import naming_extras
from tracermap.pipelines.options.index import PREFIX, is_key, resolved
from tracermap.pipelines.options.methods import Method, as_option, load_model
from tracermap.pipelines.options.settings import IN_MEMORY, anchored, as_list, read_settings


@dataclass(frozen=True)
class Request(Generic[Options]):
    """One call of a job."""

    job: str
    options: Options
    given: Mapping[str, Any]
    """What the user wrote, in the call or in a settings file."""
    repeatable: Mapping[str, Any]
    """All that decides the run's numbers, defaults included, as a settings file would have it."""
    control: Mapping[str, Any]
    """The options that change only how the job runs."""


@dataclass(frozen=True)
class Job(Generic[Options]):
    name: str
    options_class: type[Options]
    """Its docstring says what the job does."""
    runner: str
    """The function that takes a `Request`, as `module:name`. It is imported only when the job runs."""
    models: Registry | None = None
    members: tuple["Job[Any]", ...] = ()
    """The jobs that this one runs for each member of a cohort, and whose options it passes on unparsed."""
    of_each_member: frozenset[str] = frozenset()
    """Their options that cannot be the same for everyone."""

    @property
    def module(self) -> str:
        return self.runner.partition(":")[0]

    def __reduce__(self) -> tuple[Any, ...]:
        # A cluster's workers get the declaration, without the parsers that were made from it.
        return Job, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def summary(self) -> str:
        return str(self.options_class.__doc__)

    @cached_property
    def own_options(self) -> dict[str, Option]:
        of_models = {each.name: as_option(each) for each in self.models.options} if self.models else {}
        return declared(self.options_class) | of_models

    @cached_property
    def options(self) -> dict[str, Option]:
        """Every option that is known without loading a plug-in."""
        passed_on = {name: each for job in self.members for name, each in job.options.items()}
        passed_on = {name: each for name, each in passed_on.items() if name not in self.of_each_member}
        return self.own_options | {name: each for name, each in passed_on.items() if name not in self.own_options}

    def plug_ins(self) -> dict[str, Any]:
        """The installed models that this job or its members can use."""
        own = self.models.plug_ins() if self.models else {}
        return own | {name: model for job in self.members for name, model in job.plug_ins().items()}

    def plug_in_options(self) -> dict[str, Option]:
        found = {
            each.name: as_option(each, f"Options of --method {name}")
            for name, model in self.plug_ins().items()
            for each in model.options
        }
        return {name: each for name, each in found.items() if name not in self.options}

    def run(self, **given: Any) -> Any:
        return self.execute(self.parse(given))

    def execute(self, request: Request[Options]) -> Any:
        try:
            with naming_extras():
                return resolve_name(self.runner)(request)
        except InputError as error:
            source, problem = (self._as_typed(text, request.given) for text in (error.source, error.problem))
            raise InputError(source, problem).with_traceback(error.__traceback__) from error.__cause__

    def _as_typed(self, text: str, given: Mapping[str, Any]) -> str:
        """A refusal names a file as the user did."""
        for name in given.keys() & self.options.keys():
            for typed in as_list(given[name]):
                if (full := _located(name, self.options[name], typed)) is not typed:
                    is_file = os.path.exists(full)
                    text = text.replace(full, typed) if is_file else text.replace(_file_of(full), _file_of(typed))
        return text

    def parse(self, given: Mapping[str, Any]) -> Request[Options]:
        given = {name: _plain(value) for name, value in given.items() if value is not None}
        config = given.get("config") if "config" in self.options else None
        stored = {} if config is None else self._stored(Path(config), given)
        written = stored | given
        sources = {name: flag(name) if name in given else f"{config}: {name}" for name in written}
        model = self._model(written, sources)
        options = self.own_options | self._options_of(model)
        self._refuse_unknown(written.keys() - options.keys(), sources)
        values = {
            name: _parsed(each, _located(name, each, written.get(name)), sources.get(name, flag(name)))
            for name, each in options.items()
        }
        if self.models and model:
            values["method"] = self._method(model, values, options)
        spelt = {name: written.get(name, each.default) for name, each in options.items()}
        spelt = {name: _recorded(name, options[name], value) for name, value in spelt.items() if value is not None}
        return Request(
            self.name,
            assembled(self.options_class, values),
            written,
            {name: value for name, value in spelt.items() if options[name].affects_numbers},
            {name: value for name, value in spelt.items() if not options[name].affects_numbers and name != "out"},
        )

    def anchored(self, values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Options as written, with their paths counted from `folder`."""
        paths = {name for name, each in self.options.items() if each.is_path}
        return {name: anchored(name, value, folder) if name in paths else value for name, value in values.items()}

    def _stored(self, path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
        content = read_settings(path, self.name)
        if misplaced := content.keys() & {"config", "affine"}:
            raise InputError(path, f"{min(misplaced)!r} is not an option of a settings file. Remove it.")
        values = {name: resolved(_plain(value)) for name, value in content.items() if name not in given}
        if lacking := [self._asked_for(name, value) for name, value in values.items() if _is_lacking(value)]:
            raise InputError(
                path,
                "it holds no paths, and this account has no record of them: the run was made elsewhere, or on data in "
                f"memory. Give these again: {' '.join(lacking)}.",
            )
        return self.anchored(values, path.parent)

    def _asked_for(self, name: str, value: Any) -> str:
        """Such as `--regions MASK:liver`, once for each value."""
        placeholder = self.options[name].placeholder.partition("|")[0] if name in self.options else "VALUE"
        words = (re.sub(rf"^{PREFIX}\w+|^{re.escape(IN_MEMORY)}$", placeholder, str(item)) for item in as_list(value))
        return " ".join(f"{flag(name)} {word}" for word in words)

    def _model(self, written: Mapping[str, Any], sources: Mapping[str, str]) -> Any:
        if self.models is None:
            return None
        name = str(written.get("method", self.options["method"].default)).lower()
        return load_model(self.models, name, sources.get("method", "--method"))

    def _options_of(self, model: Any) -> dict[str, Option]:
        own = {each.name: as_option(each) for each in model.options} if model else {}
        if taken := own.keys() & declared(self.options_class).keys():
            problem = f"its option {min(taken)} has the name of one of {self.name}'s own. Have its author rename it."
            raise InputError(f"the model {model.title}", problem)
        return own

    def _method(self, model: Any, values: Mapping[str, Any], options: Mapping[str, Option]) -> Method:
        of_models = options.keys() - declared(self.options_class).keys()
        changed = {name for name in of_models if values[name] != _parsed(options[name], None, name)}
        own = {each.name: values[each.name] for each in model.options}
        return Method(values["method"].lower(), model, own, frozenset(changed))

    def _refuse_unknown(self, names: set[str], sources: Mapping[str, str]) -> None:
        unknown = names - self.options.keys()
        of_plug_ins = self.plug_in_options() if unknown else {}
        for name in sorted(unknown - (of_plug_ins.keys() if self.members else set())):
            if name in of_plug_ins:
                raise InputError(sources[name], f"it is among the {of_plug_ins[name].heading.lower()}. Leave it out.")
            nearest = difflib.get_close_matches(name, self.options, 1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"See tracermap {self.name} --help."
            raise InputError(sources[name], f"it is not an option of {self.name}. {hint}")


def require(value: Any, what: str) -> Any:
    if value is None or (isinstance(value, tuple) and not value):
        raise InputError(what, "it is missing. See --help.")
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, datetime | time) else value


def _is_lacking(value: Any) -> bool:
    return any(is_key(item) or item == IN_MEMORY for item in as_list(value))


def _located(name: str, option: Option, value: Any) -> Any:
    """A job gets each input as an absolute path, which can be told from any word and so be kept out of its outputs."""
    if isinstance(value, list):
        return [_located(name, option, item) for item in value]
    if not (option.is_path and option.affects_numbers and isinstance(value, str) and value):
        return value
    full = anchored(name, value, Path())
    return full if os.path.exists(full) or os.path.exists(_file_of(full)) else value


def _file_of(mask: str) -> str:
    """Without the choice of regions that follows it."""
    return mask.rpartition(":")[0]


def _parsed(option: Option, value: Any, source: str) -> Any:
    value = option.default if value is None else value
    if option.repeatable:
        return tuple(option.parse(item, source) for item in as_list(value))
    return None if value is None else option.parse(value, source)


def _recorded(name: str, option: Option, value: Any) -> Any:
    """A value as the record keeps it. Anything in memory is only named as such."""

    def single(item: Any) -> Any:
        if not isinstance(item, str | int | float):
            return IN_MEMORY
        if option.is_path or name == "config":
            return anchored(name, str(item), Path())
        return item.lower() if isinstance(item, str) and (name == "method" or "|" in option.placeholder) else item

    if option.repeatable:
        return [single(item) for item in as_list(value)]
    return ",".join(value) if isinstance(value, list) and all(isinstance(v, str) for v in value) else single(value)
