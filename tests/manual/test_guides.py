"""Every Python block of the README and the guides runs.

A block is a whole program for four ranks, unless the line above it is one of these:

    <!-- run: COMMAND -->   It is saved as example.py, and this shell command must succeed.
    <!-- save: NAME -->     It is saved under that name, for the page's commands.
    <!-- fragment -->       It must only compile.
"""

import ast
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest
from launching import BIN

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^(?:<!-- (\w+)(?:: (.+))? -->\n)?```python\n((?s:.*?))^```$", re.MULTILINE)

# One launch serves all plain blocks. A message that one leaves behind would upset the next.
IN_TURN = """
import runpy, sys
from mpiaio import MPI

for path in sys.argv[1:]:
    sys.argv = [path]
    runpy.run_path(path, run_name="__main__")
    MPI.COMM_WORLD.Barrier()
    assert not MPI.COMM_WORLD.Iprobe(), path
    MPI.COMM_WORLD.Barrier()
    if MPI.COMM_WORLD.rank == 0:
        print("ran", path)
"""


class Block(NamedTuple):
    page: str
    line: int
    kind: str | None
    argument: str | None
    code: str

    def __str__(self):
        return f"{self.page}_{self.line}"


def blocks_of(page):
    text = page.read_text()
    for match in FENCE.finditer(text):
        yield Block(page.stem, text.count("\n", 0, match.start(3)), *match.groups())


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def test_every_block_is_found_and_compiles():
    assert len(BLOCKS) == sum(page.read_text().count("```py") for page in PAGES)
    for block in BLOCKS:
        assert block.kind in (None, "run", "save", "fragment"), str(block)
        compile(block.code, str(block), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def test_the_plain_blocks_run_on_four_ranks(launch, script):
    paths = [script(block.code, f"{block}.py") for block in BLOCKS if block.kind is None]
    lines = launch(IN_TURN, 4, args=paths, timeout=150).check().lines
    assert {f"ran {path}" for path in paths} <= set(lines)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.kind == "run"], ids=str)
def test_a_block_with_its_own_command(start, script, block):
    for other in BLOCKS:
        if other.kind == "save" and other.page == block.page:
            script(other.code, other.argument)
    script(block.code, "example.py")
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    start("bash", "-c", block.argument, env={"PATH": path}).finish().check()


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
