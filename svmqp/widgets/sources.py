"""The scripts in `static`, joined for the browser. A widget or a page is one file, and cannot import its neighbours."""

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import .* from "(.+)";\n', flags=re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", flags=re.MULTILINE)


def static_text(name: str) -> str:
    """Return the text of a file in `static`."""
    return (files("svmqp.widgets") / "static" / name).read_text(encoding="utf-8")


def joined(entry: str) -> str:
    """Return a script after all that it imports. They then share one scope, so their top-level names must differ."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            source = static_text(name)
            for neighbour in _IMPORT.findall(source):
                add(posixpath.normpath(posixpath.join(posixpath.dirname(name), neighbour)))
            sources[name] = _NAMED_EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(sources.values())
