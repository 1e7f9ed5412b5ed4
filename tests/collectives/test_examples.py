"""The examples check themselves against NumPy."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("name", ["conjugate_gradient.py", "fft.py"])
def test_example(launch, name, ranks):
    result = launch((ROOT / "examples" / name).read_text(), ranks, args=["37"])
    result.check()
    assert f"on {ranks} ranks" in result.stdout and "matches NumPy" in result.stdout


def test_the_program_in_the_manual(launch):
    (program,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/collectives.md").read_text(), re.S
    )
    assert launch(program, 3).status == 0
