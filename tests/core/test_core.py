"""Builds the C engine with the cases in this directory, and runs each case as a test.

MPIAIO_SANITIZE=address,undefined or =thread builds with those sanitizers, and runs more seeds.
MPIAIO_TEST_MACHINE=aarch64 builds with Debian's cross compiler, and runs the cases under QEMU.
A failure names its seed, and `cases NAME 1 SEED` begins with that one.
"""

import fcntl
import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from compiling import need
from mpi_checks import unavailable

HERE = Path(__file__).parent
PACKAGE = HERE.parents[1] / "mpiaio"
SANITIZERS = os.environ.get("MPIAIO_SANITIZE", "")
MACHINE = os.environ.get("MPIAIO_TEST_MACHINE")
COMPILER = [f"{MACHINE}-linux-gnu-gcc" if MACHINE else "gcc"]
COMPILER += ["-std=gnu11", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-pthread", "-g1", "-O1"]
COMPILER += ["-Wall", "-Wextra", f"-I{PACKAGE}"]
COMPILER += ["-DRECORDS_PER_KEY=50"]  # so that TLS changes its keys in most cases
if SANITIZERS:
    COMPILER += [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=all", "-Werror"]
if SANITIZERS == "thread":
    COMPILER += ["-Wno-tsan"]  # it ignores fences, but those order only what processes share
WRAPPED = ["malloc", "calloc", "strdup", "free", "ppoll"]
LACKS_OPENSSL = 77  # as in threaded_job.c


def cases_in(pattern):
    for path in sorted(HERE.glob(pattern)):
        for macro, name in re.findall(r"^(CASE|ON_EACH_MEDIUM)\((\w+),", path.read_text(), re.M):
            endings = [""] if macro == "CASE" else ["_over_shared_memory", "_over_tcp"]
            yield from (name + ending for ending in endings)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode == LACKS_OPENSSL:
        unavailable("it needs OpenSSL's libssl.so.3 or libssl.so.1.1")
    assert result.returncode == 0, f"{' '.join(map(str, command))}\n{result.stderr}"
    return result.stdout


def build(program):
    # Nearly every file includes the processor's intrinsics, which take longer than its own code.
    prelude = program.with_name("prelude.h")
    prelude.write_text("#ifdef __x86_64__\n#include <immintrin.h>\n#endif\n")
    run(*COMPILER, prelude)

    def compile_one(source):
        output = program.with_name(f"{source.parent.name}-{source.stem}.o")
        # The loader picks among the kernels' clones before ThreadSanitizer has started.
        options = ["-O0", "-fno-sanitize=thread"] if source.name == "kernels.c" else []
        run(*COMPILER, *options, "-include", prelude, "-c", source, "-o", output)
        return output

    sources = [*PACKAGE.glob("core/*.c"), *PACKAGE.glob("transport/*.c"), *HERE.glob("*.c")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compile_one, sources))
    run(*COMPILER, *objects, *(f"-Wl,--wrap={name}" for name in WRAPPED), "-o", program)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Built once for a run, whichever of its workers comes first."""
    need(COMPILER[0])
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "core"
    directory.mkdir(exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "cases").exists():
            build(directory / "cases")
    return directory / "cases"


def run_program(program, *arguments):
    # ThreadSanitizer cannot place its shadow memory where addresses are very random.
    prefix = ["setarch", platform.machine(), "-R"] if SANITIZERS == "thread" else []
    if MACHINE:
        prefix = [f"qemu-{MACHINE}", "-L", f"/usr/{MACHINE}-linux-gnu"]
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    return run(*prefix, program, *arguments, env=environment, timeout=170)


def test_no_case_is_left_out(program):
    assert sorted(run_program(program).split()) == sorted(cases_in("test_*.c"))


@pytest.mark.parametrize(
    "case", list(cases_in("test_threads.c" if SANITIZERS == "thread" else "test_*.c"))
)
def test_case(program, case):
    assert run_program(program, case, "5" if SANITIZERS else "1") == ""
