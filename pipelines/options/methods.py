"""The choice of model, and the options that models declare for themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.options import ModelOption
from tracermap.kinetics.core.registry import Registry
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import Option, Parser, option

HEADING = "The model"


@dataclass(frozen=True)
class Method:
    name: str
    model: Any
    """Its class."""
    options: Mapping[str, Any]
    """The keywords for its constructor."""
    changed: frozenset[str]
    """The options of any model that were given a value other than their default."""


def method_option(models: Registry, default: str) -> Any:
    """The field that holds a job's `Method`."""
    names = ", ".join(models.built_in)
    return option(f"The model: {names}, or a plug-in's.", parsers.text, default=default, placeholder="NAME")


def load_model(models: Registry, name: str, source: str) -> Any:
    try:
        return models.load(name)
    except ModelError as error:
        raise InputError(source, str(error)) from None


def as_option(declared: ModelOption, heading: str = HEADING) -> Option:
    if declared.assigns:
        parse = parsers.assignment(declared.assigns, positive=declared.positive)
        return Option(declared.help, parse, None, "NAME=VALUE", heading, repeatable=True)
    placeholder = "" if declared.kind is bool else "|".join(declared.words) if declared.kind is str else "VALUE"
    return Option(declared.help, _parser(declared), _written_default(declared), placeholder, heading)


def _parser(declared: ModelOption) -> Parser:
    if declared.kind is bool:
        return parsers.switch
    if declared.kind is str:
        return lambda value, source: declared.words[parsers.choice(*declared.words)(value, source)]
    if declared.units:
        return parsers.or_words(declared.words, parsers.in_units(declared.units, positive=declared.positive))
    return parsers.or_words(declared.words, parsers.number(declared.kind, positive=declared.positive))


def _written_default(declared: ModelOption) -> Any:
    word = next((word for word, value in declared.words.items() if value == declared.default), None)
    if word is None and declared.units and declared.default is not None:
        return f"{declared.default!r}{declared.units.removeprefix('1')}"
    return word or (bool(declared.default) if declared.kind is bool else declared.default)
