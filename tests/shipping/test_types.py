"""What a user's mypy makes of mpiaio."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_mypy_accepts_the_examples_and_knows_what_awaiting_gives(start):
    files = [*(ROOT / "examples").glob("*.py"), Path(__file__).with_name("awaited_types.py")]
    # As for an installed package, mypy reports nothing of the library's own code.
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    result = start(*command, cwd=ROOT).finish(timeout=170).check()
    assert f"no issues found in {len(files)} source files" in result.stdout
