"""Jobs in a gVisor sandbox, whose /proc and sockets differ from Linux's."""

import os
import shutil
from pathlib import Path

import pytest

TOUR = ["python", Path(__file__).with_name("sandbox_tour.py"), "file", "--from-another-job"]


@pytest.fixture
def in_gvisor(isolated):
    if not (runsc := shutil.which("runsc")):
        assert os.environ.get("MPIAIO_REQUIRE_GVISOR") != "1", "runsc is not installed"
        pytest.skip("needs gVisor's runsc: see .ci/full")
    options = [f"--root={isolated.folder}/state", "--network=none", "--ignore-cgroups"]
    sandbox = ["unshare", "--mount", runsc, *options, "--platform=ptrace", "do"]
    return lambda *command: isolated.run(*sandbox, *command, timeout=300)


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize("launcher", ["mpiaio-launch", "mpiexec.hydra"])
def test_a_job(in_gvisor, hydra, launcher, transport):
    launcher = shutil.which(launcher, path=hydra.environment["PATH"])
    result = in_gvisor("env", f"MPIAIO_TRANSPORT={transport}", launcher, "-n", 3, *TOUR).check()
    assert result.lines == [f"[3, 3, 3] {transport == 'tcp'}", "the others have finished"]


def test_a_death_ends_the_job(in_gvisor):
    text = "import os; from mpiaio.MPI import COMM_WORLD as w; w.rank and os.abort(); w.recv()"
    result = in_gvisor("mpiaio-launch", "-n", 2, "python", "-c", text)
    assert result.status == 134 and "rank 1" in result.stderr


def test_ranks_get_the_umask(in_gvisor):
    assert in_gvisor("sh", "-c", "umask 027; mpiaio-launch sh -c umask").check().lines == ["0027"]
