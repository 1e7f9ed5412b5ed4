"""The table of settings, against the source."""

import re
from pathlib import Path

from mpiaio.options import Rc

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "settings.md").read_text()
VARIABLE = re.compile(r"\b(?:MPIAIO|MPI4PY_PICKLE)_[A-Z0-9_]+")


def test_the_page_has_exactly_the_variables_of_the_source():
    sources = [
        path.read_text()
        for folder in ("mpiaio", "daemon")
        for pattern in ("*.py", "*.pxi")
        for path in (ROOT / folder).rglob(pattern)
        if path.parent.name != "generate"  # its names are C's and Fortran's
    ]
    assert set(VARIABLE.findall(PAGE)) == set(VARIABLE.findall("\n".join(sources)))


def test_the_page_has_exactly_the_options():
    assert set(re.findall(r"`rc\.(\w+)`", PAGE)) == set(Rc.__annotations__)
