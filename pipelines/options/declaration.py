"""An option is declared once, as a field of a frozen dataclass that then holds its parsed value.

A field whose type is another such class is a group: its options share a heading in `--help`, and go to the same step.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, TypeVar

Parser = Callable[[Any, str], Any]
"""From what the user wrote, and the name to blame for it, to the typed value."""
Options = TypeVar("Options")

COMMON = "Common options"


@dataclass(frozen=True)
class Option:
    help: str
    parse: Parser
    default: Any = None
    """As a user would write it."""
    placeholder: str = "VALUE"
    """What stands for the value in `--help`. A switch has none."""
    heading: str = ""
    position: str | None = None
    """Its name in the usage line, if it can be given without its flag."""
    repeatable: bool = False
    several_words: bool = False
    """Whether one flag takes several values."""
    is_path: bool = False
    affects_numbers: bool = True
    on_command_line: bool = True


def option(help: str, parse: Parser, **details: Any) -> Any:
    """The field for an `Option`."""
    return field(metadata={"option": Option(help, parse, **details)})


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def declared(options_class: type) -> dict[str, Option]:
    """Every option of a class and its groups, by name."""
    found = {}
    for each in fields(options_class):
        if own := each.metadata.get("option"):
            found[each.name] = replace(own, heading=own.heading or getattr(options_class, "heading", COMMON))
        elif is_dataclass(each.type) and isinstance(each.type, type):
            found |= declared(each.type)
    return found


def assembled(options_class: type[Options], values: Mapping[str, Any]) -> Options:
    """The class and its groups, filled with parsed values."""
    own: Any = options_class
    return options_class(
        **{
            each.name: values[each.name] if "option" in each.metadata else assembled(each.type, values)  # type: ignore[arg-type]
            for each in fields(own)
        }
    )
