"""Entries as Markdown: a page for each class, and an index of the standard's names."""

import re
from collections.abc import Iterable

from mpiaio.manual import catalog
from mpiaio.manual.entries import entry
from mpiaio.manual.standard import REPLACED, calls_by_standard_name

_CODE = re.compile(r"(`[^`]+`)")


def _page_of(name: str) -> str:
    if name.startswith("mpiaio."):
        return "mpiaio"
    if isinstance(catalog.items()[name], type):
        return name
    return catalog.split(name)[0] or "Functions"


def _linked(text: str, owner: str = "") -> str:
    """Make links of the names in backticks, and keep the other words from being markup."""

    def convert(part: str) -> str:
        if not _CODE.fullmatch(part):
            return re.sub(r"([*\[\]])", r"\\\1", part).replace("<", "&lt;")
        name = part.strip("`").removeprefix("MPI.")
        target = catalog.resolve(owner, name) or catalog.resolve("", name)
        return f"[{part}]({_page_of(target)}.md#{target})" if target else part

    return "".join(map(convert, _CODE.split(text)))


def _section(name: str, level: str) -> str:
    found = entry(name)
    # In a call's text, `size` is more likely its parameter than the property.
    own = {f"`{parameter.name}`" for parameter in found.parameters}

    def prose(text: str) -> str:
        parts = _CODE.split(text)
        return "".join(p if p in own else _linked(p, catalog.split(name)[0]) for p in parts)

    def bullets(title: str, items: Iterable[str]) -> str:
        lines = "\n".join(f"- {item}" for item in items)
        return f"**{title}**\n\n{lines}" if lines else ""

    blocks = [
        f"{level} {name} {{#{name}}}",
        f"```python\n{found.synopsis}\n```",
        *map(prose, found.paragraphs),
        bullets("Parameters", (f"`{p.name}`: {prose(t)}" for p, t in found.parameters.items())),
        bullets("Attributes", (f"`{key}`: {prose(t)}" for key, t in found.attributes.items())),
        found.result and f"**Result:** {prose(found.result)}",
        bullets("Errors", map(prose, found.errors)),
        *(f"```{language.lower()}\n{text}\n```" for language, text in found.bindings.items()),
        "<br>".join(f"**{label}:** {prose(text)}" for label, text in found.facts.items()),
    ]
    return "\n\n".join(filter(None, blocks))


def _index() -> str:
    rows = {
        standard: ", ".join(_linked(f"`{name}`") for name in names)
        for standard, names in calls_by_standard_name().items()
    }
    rows |= {
        old: f"{_linked(f'`{name}`')} (replaced by `{new}`)"
        for old, (new, name) in REPLACED.items()
    }
    lines = [f"| `{standard}` | {calls} |" for standard, calls in sorted(rows.items())]
    return "\n".join(["# Standard names", "", "| In MPI | In `mpiaio.MPI` |", "|---|---|", *lines])


def _constants() -> str:
    entries = map(entry, sorted(catalog.constants()))
    lines = [f"| `{found.synopsis}` | {_linked(found.paragraphs[0])} |" for found in entries]
    return "\n".join(["# Constants", "", "| In `mpiaio.MPI` | Kind |", "|---|---|", *lines])


def pages() -> dict[str, str]:
    """The reference's files, which share one folder, in the order of the site's menu."""
    sections = {"Functions": ["# Functions"], "mpiaio": ["# The mpiaio package"]}
    for name in sorted(catalog.items()):
        page = _page_of(name)
        sections.setdefault(page, []).append(_section(name, "#" if name == page else "##"))
    texts = {"index": _index(), "Constants": _constants()}
    texts |= {page: "\n\n".join(parts) for page, parts in sections.items()}
    return {f"{page}.md": f"{text}\n" for page, text in texts.items()}
