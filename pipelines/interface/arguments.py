"""From the words of a command line to a job and its options as written, and the text of `--help`."""

import argparse
import difflib
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from tracermap.pipelines.interface.jobs import JOBS
from tracermap.pipelines.options.declaration import COMMON, Option, flag
from tracermap.pipelines.options.groups import Computing, Reading, Writing
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.options.methods import HEADING
from tracermap.version import __version__

_ABOUT = "Quantitative maps from dynamic PET and serial SPECT. Quantities carry their unit, as in 35min or 7.4GBq."
_FIRST_HEADINGS, _LAST_HEADINGS = (COMMON, HEADING), (Reading.heading, Writing.heading, Computing.heading)
_BY_POSITION = "positional_"


class UsageError(Exception):
    """The words are not a command. The message says what to type instead."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}. See {self.prog} --help.")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=32)


def parse(words: Sequence[str]) -> tuple[Job[Any], dict[str, Any]] | str:
    """The job and its options or, for `--help` and `--version`, the text to print."""
    if not words or words[0] in ("-h", "--help"):
        return _overview()
    if words[0] == "--version":
        return __version__
    if words[0] not in JOBS:
        raise UsageError(f"{words[0]!r} is not a command.{_suggestion(words[0], list(JOBS))} See tracermap --help.")
    job, rest = JOBS[words[0]], _with_negative_values_joined(words[1:])
    # Plug-ins are imported only when the help, or an option that we do not know, calls for them.
    wants_help, named = bool({"-h", "--help"} & set(rest)), [w.partition("=")[0] for w in rest if w.startswith("--")]
    is_unknown = any(word[2:].replace("-", "_") not in job.options for word in named)
    options = job.options | (job.plug_in_options() if wants_help or is_unknown else {})
    parser = _parser(job, options)
    if wants_help:
        plug_ins = ", ".join(job.plug_ins())
        return parser.format_help().rstrip() + (f"\n\nMethods from plug-ins: {plug_ins}" if plug_ins else "")
    found, unknown = parser.parse_known_intermixed_args(rest)
    if unknown:
        hint = _suggestion(unknown[0], [flag(name) for name in options])
        raise UsageError(f"{unknown[0]!r} has no place in this command.{hint} See {parser.prog} --help.")
    given = {name: value for name, value in vars(found).items() if value not in (None, [])}
    for name in options:
        if name in given and _BY_POSITION + name in given:
            raise UsageError(f"{flag(name)} is given twice, once without its flag. Give it once.")
    return job, {name.removeprefix(_BY_POSITION): value for name, value in given.items()}


def _overview() -> str:
    commands = [
        textwrap.fill(job.summary, 78, initial_indent=f"  {name:9}", subsequent_indent=" " * 11)
        for name, job in JOBS.items()
    ]
    closing = "See tracermap COMMAND --help for a command's options, and tracermap --version for the release."
    parts = ["usage: tracermap COMMAND [options]", textwrap.fill(_ABOUT, 78), "\n".join(["Commands:", *commands])]
    return "\n\n".join([*parts, textwrap.fill(closing, 78)])


def _parser(job: Job[Any], options: Mapping[str, Option]) -> _Parser:
    shown = {name: option for name, option in options.items() if option.on_command_line}
    placed = [f"{o.position}{'...' if o.repeatable else ''}" for name, o in shown.items() if o.position]
    output = ["-o OUT"] if "out" in shown and not shown["out"].position else []
    parser = _Parser(
        f"tracermap {job.name}",
        " ".join(["%(prog)s", *placed, *output, "[options]"]),
        textwrap.fill(job.summary, 78),
        formatter_class=_Formatter,
        add_help=False,
        allow_abbrev=False,
    )
    headings = dict.fromkeys(option.heading for option in shown.values())
    ordered = [*_FIRST_HEADINGS, *(h for h in headings if h not in _FIRST_HEADINGS + _LAST_HEADINGS), *_LAST_HEADINGS]
    groups = {heading: parser.add_argument_group(heading) for heading in ordered}
    for name, option in shown.items():
        _add(groups[option.heading], name, option)
    return parser


def _add(group: Any, name: str, option: Option) -> None:
    default = "" if option.default in (None, False) else f" Default: {option.default}."
    text = (option.help + default).replace("%", "%%")
    flags = ["-o", "--out"] if name == "out" else [flag(name)]
    if option.position:
        count = "*" if option.repeatable else "?"
        group.add_argument(_BY_POSITION + name, nargs=count, default=None, metavar=option.position, help=text)
        text = text if name == "out" else argparse.SUPPRESS
    if not option.placeholder:
        group.add_argument(*flags, dest=name, action="store_true", default=None, help=text)
    elif option.repeatable:
        count_each = "+" if option.several_words else 1
        group.add_argument(*flags, dest=name, action="extend", nargs=count_each, metavar=option.placeholder, help=text)
    else:
        group.add_argument(*flags, dest=name, action=_Once, metavar=option.placeholder, help=text)


class _Once(argparse.Action):
    """argparse would let a second value replace the first without a word."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option_string} is given twice, and takes one value")
        setattr(namespace, self.dest, values)


def _with_negative_values_joined(words: Sequence[str]) -> list[str]:
    """argparse would take the -5s of --delay -5s for an option. BIDS apps also spell their flags with underscores."""
    joined: list[str] = []
    for word in words:
        if joined and re.match(r"-[\d.]", word) and re.fullmatch(r"--[\w-]+", joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(re.sub(r"^--[\w-]+", lambda found: found[0].replace("_", "-"), word))
    return joined


def _suggestion(word: str, known: list[str]) -> str:
    return "".join(f" Did you mean {nearest}?" for nearest in difflib.get_close_matches(word, known, 1))
