"""Paths taken out of the text of a result, wherever a step has quoted one.

Jobs get their inputs as absolute paths, so a path cannot be mistaken for a word, and nothing is guessed about names.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import fields, is_dataclass
from itertools import chain
from numbers import Number
from operator import is_
from pathlib import PurePosixPath, PureWindowsPath
from types import NoneType
from typing import Any

from tracermap.imaging.masks import split_choice
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.settings import as_list

_OWN_NAMES = re.compile(r"(regions|curves|input|fits|stability|dvh)\.tsv|(run|result)\.json|tia\.nii\.gz")
"""Our sentences speak of these outputs, also where an input has the same name."""
_LONGEST_PATH = 4096


class Concealer:
    """Replaces each path, and each input's file name, by words that say which input it is."""

    def __init__(self, stand_ins: Mapping[str, str], names: Mapping[str, str] | None = None) -> None:
        """`stand_ins` has the words for each known path. Other paths on the same disks are found by their existence.

        `names` are further names to replace, wherever they stand as whole words.
        """
        self._known = dict(sorted(stand_ins.items(), key=lambda item: -len(item[0])))
        paths = {_pure(path): words for path, words in stand_ins.items()}
        self._names = {
            path.name: words
            for path, words in paths.items()
            if path.suffix[1:2].isalpha() and not _OWN_NAMES.fullmatch(path.name)
        }
        tops = {str(type(path)(*path.parts[:2])) for path in [*paths, _pure(tempfile.gettempdir())] if path.name}
        starts = [rf"(?<![\w/\\]){re.escape(top)}(?!\w)" for top in tops]
        words = [rf"(?<![\w/\\.-]){re.escape(name)}(?!\w)" for name in sorted(self._names, key=len, reverse=True)]
        words += [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in sorted(names or {}, key=len, reverse=True)]
        self._names |= names or {}
        self._pattern = re.compile("|".join([*starts, *words]) or "(?!)")

    def __call__(self, value: Any) -> Any:
        """Text, or containers and dataclasses of any depth. What holds no path is returned itself, not a copy."""
        if isinstance(value, str | os.PathLike):
            return "".join(self._pieces(str(value))) if self._pattern.search(str(value)) else value
        if isinstance(value, dict):
            # Keys in snake case are our own columns and fields, whatever a region is called.
            keys = [key if str(key).isidentifier() and str(key).islower() else self(key) for key in value]
            new_items = self(items := list(value.values()))
            return value if new_items is items and keys == list(value) else dict(zip(keys, new_items, strict=True))
        if isinstance(value, list | tuple):
            if self._is_clean(value):
                return value
            items = [self(item) for item in value]
            return value if all(map(is_, items, value)) else getattr(value, "_make", type(value))(items)
        if is_dataclass(value) and not isinstance(value, type):
            own = {each.name: getattr(value, each.name) for each in fields(value)}
            if (changed := self(own)) is not own:
                value = copy(value)
                for name, item in changed.items():
                    object.__setattr__(value, name, item)
        return value

    def _is_clean(self, items: Sequence[Any]) -> bool:
        """A quick answer for numbers, text and a table's rows, where each distinct text is searched only once."""
        if items and all(type(item) is dict for item in items):
            items = [*set(chain.from_iterable(items)), *chain.from_iterable(map(dict.values, items))]
        if not all(kind is NoneType or issubclass(kind, str | Number) for kind in set(map(type, items))):
            return False
        return not any(map(self._pattern.search, {item for item in items if isinstance(item, str)}))

    def _pieces(self, text: str) -> Iterator[str]:
        done = 0
        while found := self._pattern.search(text, done):
            yield text[done : found.start()]
            if found[0] in self._names:
                yield self._names[found[0]]
                done = found.end()
                continue
            rest = text[found.start() :]
            known = next((path for path in self._known if re.match(rf"{re.escape(path)}(?!\w)", rest)), "")
            yield self._known.get(known, "[a file]")
            done = found.start() + _path_length(rest, max(len(known), len(found[0])))
        yield text[done:]


def _path_length(text: str, least: int) -> int:
    """Of the path that `text` begins with. Names may hold spaces and commas, so the disk says where it ends."""
    ends = [found.start() for found in re.finditer(r"(?<![/\\])(?:\W|$)", text[:_LONGEST_PATH])]
    length = next((end for end in reversed(ends) if end > least and os.path.exists(text[:end])), least)
    # What goes on from there is gone, or lies within a zip. It is taken to reach up to a message's colon.
    further = re.match(r"(?:[/\\]|[.-]\w).*?(?=: |\.?$)", text[length:], re.DOTALL)
    return length + (further.end() if further else 0)


def is_path(value: Any) -> bool:
    """On any system, since a folder may come from another."""
    return isinstance(value, str) and _pure(value).is_absolute()


def _pure(path: str) -> PurePosixPath | PureWindowsPath:
    return PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path)


def stand_ins_for(options: Mapping[str, Any]) -> dict[str, str]:
    """The words for each path among a run's options."""
    found = {}
    for name, value in options.items():
        for number, item in enumerate(items := as_list(value), start=1):
            if is_path(item):
                which = f"input {number}" if len(items) > 1 else "the input"
                found[str(split_choice(item)[0])] = f"[{which} of {flag(name)}]"
    return found
