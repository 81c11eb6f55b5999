"""The format of pickles: a class's name, a version, and its fields as plain data.

A pickle names `blank` and nothing else of svmqp, so a class can move to another module without breaking one.
"""

import copyreg
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

from svmqp.errors import SVMQPError
from svmqp.storage.homes import HOMES

T = TypeVar("T", bound=tuple[Any, ...])

VERSION = 2
"""Raise this when a stored class gains, loses or renames a field, and add a step to `svmqp.compatibility`."""
VERSION_FIELD = "stored_version"


def class_named(name: str) -> Any:
    """Return the class that pickles know by `name`."""
    if name not in HOMES:
        raise SVMQPError(f"This pickle holds a {name}, which a later release of svmqp added. Upgrade svmqp to load it.")
    module, _, attribute = HOMES[name].rpartition(".")
    return getattr(import_module(f"svmqp.{module}"), attribute)


def blank(name: str, *items: Any) -> Any:
    """Return an object for pickle to fill in. A named tuple gets its `items` at once."""
    kind = class_named(name)
    return kind.__new__(kind, *items)


def stored_tuple(kind: type[T]) -> type[T]:
    """Have pickle store a named tuple by its name, as it does a `Stored` class."""
    copyreg.pickle(kind, lambda item: (blank, (_name_of(kind), *item)))
    return kind


class Stored:
    """A base class for everything that can end up in a pickle. Cached properties are left out, and computed again."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = _name_of(type(self))
        if name is None:  # a caller's own subclass is found through its module, as usual
            return super().__reduce_ex__(protocol)
        return blank, (name,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        fields = {k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)}
        return fields | {VERSION_FIELD: VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        version = fields.pop(VERSION_FIELD, 1)
        if version > VERSION:
            raise SVMQPError(f"This pickle has format {version}, and this svmqp reads up to {VERSION}. Upgrade svmqp.")
        if version < VERSION:
            fields = import_module("svmqp.compatibility.version_1").upgraded(self, fields)
        vars(self).update(fields)


_NAMES = {f"svmqp.{home}": name for name, home in HOMES.items()}


def _name_of(kind: type) -> str | None:
    return _NAMES.get(f"{kind.__module__}.{kind.__qualname__}")
