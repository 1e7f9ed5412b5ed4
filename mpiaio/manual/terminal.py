"""Entries as plain text."""

import textwrap
from collections.abc import Iterable

from mpiaio.manual import catalog
from mpiaio.manual.entries import Entry, entry

_WIDTH = 80
_INDENT = "    "


def _fill(text: str, indent: str = _INDENT, more: str = "") -> str:
    return textwrap.fill(
        text.replace("`", ""),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + more,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _list(items: Iterable[str]) -> str:
    return "\n".join(_fill(item, more=_INDENT) for item in items)


def show(found: Entry) -> str:
    """A whole entry."""
    members = [key for owner, key in map(catalog.split, catalog.items()) if owner == found.name]
    errors = found.errors or (["None of its own."] if found.result else [])
    sections = {
        "SYNOPSIS": textwrap.indent(found.synopsis, _INDENT),
        "DESCRIPTION": "\n\n".join(map(_fill, found.paragraphs)),
        "PARAMETERS": _list(f"{key.name}: {text}" for key, text in found.parameters.items()),
        "ATTRIBUTES": _list(f"{key}: {text}" for key, text in found.attributes.items()),
        "MEMBERS": _fill(", ".join(members)),
        "RESULT": _fill(found.result),
        "ERRORS": _list(errors),
        **{name.upper(): textwrap.indent(text, _INDENT) for name, text in found.bindings.items()},
    }
    heading = [found.name, *(_fill(f"{label}: {text}") for label, text in found.facts.items())]
    body = (f"{title}\n{text}" for title, text in sections.items() if text)
    return "\n\n".join(["\n".join(heading), *body])


def summarize(names: list[str]) -> str:
    """The first sentence of several entries."""
    return "\n".join(_fill(f"{name}: {entry(name).paragraphs[0]}", "", _INDENT) for name in names)


def contents() -> str:
    """The classes and functions."""
    names = sorted(name for name in catalog.items() if not catalog.split(name)[0])
    classes = [name for name in names if isinstance(catalog.items()[name], type)]
    functions = [name for name in names if name not in classes]
    return f"CLASSES\n{_fill(', '.join(classes))}\n\nFUNCTIONS\n{_fill(', '.join(functions))}"
