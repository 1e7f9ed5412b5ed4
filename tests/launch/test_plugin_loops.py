"""The pytest plugin's async fixtures, alone and beside the other plugins for async tests."""

import sys

import pytest

CASE = """
import asyncio, contextvars
import pytest
from mpiaio import MPI
{imports}

variable = contextvars.ContextVar("variable")

def note(event):
    loop = asyncio.get_running_loop()
    with open(f"events-{{MPI.COMM_WORLD.rank}}", "a") as file:
        print(event, type(loop).__module__.split(".")[0], id(loop), file=file)

def generator(scope, decorator=pytest.fixture):
    @decorator(scope=scope, name=f"of_{{scope}}")
    async def fixture():
        with await MPI.COMM_WORLD.Isplit(0) as part:
            note(f"+{{scope}}")
            yield part
            await part.Ibarrier()
            note(f"-{{scope}}")
    return fixture

of_session, of_package, of_class = map(generator, ["session", "package", "class"])
of_module = generator("module", {decorator})

@{decorator}
async def size(of_session, request):
    assert request.fixturename == "size"
    return await of_session.iallreduce(1)

class TestGroup:
    @pytest.fixture(autouse=True)
    async def prepared(self):
        self.token = variable.set("set")
        yield
        variable.reset(self.token)
        note("-function")

    {marker}
    @pytest.mark.mpiaio(ranks={ranks}, loop="{loop}")
    async def test_it(self, size, of_class, of_module, of_package):
        assert self.token and variable.get() == "set"
        assert await of_module.iallreduce(1) == size == {ranks}
        note("test")
"""
WITH_ASYNCIO = {"imports": "import pytest_asyncio", "decorator": "pytest_asyncio.fixture"}
SETUPS = {
    "alone": (["-p", "no:asyncio", "-p", "no:anyio"], {"ranks": 2}),
    "strict": (["--asyncio-mode=strict"], {**WITH_ASYNCIO, "marker": "@pytest.mark.asyncio"}),
    "auto": (["--asyncio-mode=auto"], {**WITH_ASYNCIO, "loop": "asyncio"}),
    "anyio": (["-k", "not trio"], {"marker": "@pytest.mark.anyio"}),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_fixtures_of_every_scope_share_the_loop_of_the_marker(start, script, tmp_path, setup):
    options, fields = SETUPS[setup]
    plain = {"imports": "", "decorator": "pytest.fixture", "marker": ""}
    fields = {**plain, "ranks": 1, "loop": "uvloop", **fields}
    script(CASE.format(**fields), "test_case.py")
    script("[pytest]\nfilterwarnings = error::DeprecationWarning:mpiaio.*", "pytest.ini")
    assert "1 passed" in start(sys.executable, "-m", "pytest", *options).finish().check().stdout
    for rank in range(fields["ranks"]):
        lines = (tmp_path / f"events-{rank}").read_text().splitlines()
        events, kinds, loops = zip(*map(str.split, lines), strict=True)
        scopes = ["session", "package", "module", "class"]
        assert events == (
            *(f"+{scope}" for scope in scopes),
            "test",
            *(f"-{scope}" for scope in ["function", *scopes[::-1]]),
        )
        assert set(kinds) == {fields["loop"]} and len(set(loops)) == 1
