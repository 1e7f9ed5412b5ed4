"""What the `mpiaio` marker asks for."""

from typing import Any, NamedTuple

import pytest

DESCRIPTION = (
    "mpiaio(ranks=2, timeout=60, env={}, loop='uvloop'): run the test on that many ranks, within "
    "that many seconds, with those variables added; an async test runs on 'uvloop' or 'asyncio'. "
    "With a list for ranks or loop, it runs once for each value."
)
MAY_BE_LISTS = ("ranks", "loop")  # the test then runs once for each value


class MarkerSettings(NamedTuple):
    ranks: int = 2
    timeout: float = 60
    env: dict[str, str] | None = None
    loop: str = "uvloop"


def arguments_of(node: pytest.Item) -> dict[str, Any] | None:
    """Those of all its markers, the nearest of which wins. None if it has none."""
    markers = list(node.iter_markers("mpiaio"))
    arguments: dict[str, Any] = {}
    for marker in reversed(markers):
        arguments |= dict(zip(MarkerSettings._fields, marker.args, strict=False))
        arguments |= marker.kwargs
    return arguments if markers else None


def settings_of(item: pytest.Item) -> MarkerSettings:
    """Raises ValueError for a marker that makes no sense."""
    arguments = arguments_of(item) or {}
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    for name in MAY_BE_LISTS:
        if f"_mpiaio_{name}" in chosen:
            arguments[name] = chosen[f"_mpiaio_{name}"]
    if unknown := sorted(arguments.keys() - MarkerSettings._fields):
        raise ValueError(
            f"the mpiaio marker takes {', '.join(MarkerSettings._fields)}, not {unknown[0]}"
        )
    settings = MarkerSettings(**arguments)
    if not isinstance(settings.ranks, int) or settings.ranks < 1:
        raise ValueError(f"ranks must be a whole number above 0, not {settings.ranks!r}")
    if not isinstance(settings.timeout, int | float) or settings.timeout <= 0:
        raise ValueError(f"timeout must be a number of seconds above 0, not {settings.timeout!r}")
    if settings.loop not in ("uvloop", "asyncio"):
        raise ValueError(f"loop must be 'uvloop' or 'asyncio', not {settings.loop!r}")
    return settings


def outlast_job(item: pytest.Item, settings: MarkerSettings) -> None:
    """Keep pytest-timeout from striking before the marker's own limit, which says more."""
    if item.config.pluginmanager.hasplugin("timeout"):
        item.add_marker(pytest.mark.timeout(settings.timeout + 30), append=False)
