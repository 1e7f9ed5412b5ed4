"""Real clusters on one machine, in namespaces of their own."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from clusters.cluster import Cluster
from clusters.needs import PATH, need_namespaces, need_programs
from clusters.pmi_server import PmiServer
from launching import BIN, Running, is_alive, wait_until
from mpi_checks import unavailable

HERE = Path(__file__).parent
INSTALLATION = sorted({str(HERE.parents[1]), sys.prefix, sys.base_prefix})  # it may be under /tmp
LAUNCHERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpiaio"
ONLY_LOOPBACK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def newest_child(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1]


def bring_up(script, programs):
    """Yield a cluster whose commands enter the namespaces that the script keeps up."""
    need_namespaces("nsenter", *programs)
    # Not pytest's directory: munged wants one that everybody can traverse.
    with tempfile.TemporaryDirectory(prefix="mpiaio-", dir="/tmp") as name:
        hold = ["sh", "-c", "echo up; read line"]
        environment = os.environ | {"PATH": PATH, "SHARED_DIRS": "\n".join(INSTALLATION)}
        namespaces = Running([HERE / script, name, *hold], stdin=subprocess.PIPE, env=environment)
        try:
            assert namespaces.line(60) == "up"
            init = newest_child(namespaces.pid)  # the script, under unshare
            pid = newest_child(init)
            spaces = ["--net", "--pid", "--mount", "--uts", "--ipc"]
            prefix = ["nsenter", "--target", pid, *spaces, f"--wdns={name}"]
            cluster = Cluster(Path(name), prefix, MPIAIO_RUNTIME_DIR=f"{name}/run")
            yield cluster
            cluster.close()
        finally:
            namespaces.close()
        # The servers may write to the folder until they have died, and a namespace's first process
        # ends after all others. On a machine that reaps no orphans it never does.
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not is_alive(init))


@pytest.fixture
def slurm():
    """Two nodes, n1 and n2, with four processors each."""
    for cluster in bring_up("slurm-up.sh", ["slurmctld", "slurmd", "srun", "munged", "ip"]):
        cluster.environment["SLURM_CONF"] = str(cluster.folder / "slurm.conf")
        yield cluster


@pytest.fixture
def ssh_hosts():
    """hostA, hostB and hostC, which have a /tmp each."""
    for cluster in bring_up("hosts-up.sh", ["sshd", "ssh", "ip", "nft"]):
        cluster.environment["MPIAIO_RUNTIME_DIR"] = "/tmp/run"
        yield cluster


@pytest.fixture
def hydra(tmp_path, runtime_dir):
    """This machine, with MPICH's launcher as `mpiexec.hydra`."""
    path = f"{PATH}:{LAUNCHERS}/hydra/bin"
    need_programs("mpiexec.hydra", path=path)
    cluster = Cluster(tmp_path, PATH=path)
    yield cluster
    cluster.close()


@pytest.fixture
def isolated(tmp_path, runtime_dir):
    """This machine, where each command has a network of its own with only loopback."""
    need_namespaces("ip")
    cluster = Cluster(tmp_path, ONLY_LOOPBACK)
    yield cluster
    cluster.close()


@pytest.fixture
def openmpi(isolated):
    """The same, with Open MPI's launcher as `mpiexec`."""
    if not (LAUNCHERS / "openmpi/bin/mpiexec").exists():
        unavailable("Open MPI's launcher is not installed: see .ci/install-packages")
    isolated.environment |= {
        "PATH": f"{BIN}:{LAUNCHERS}/openmpi/bin:{PATH}",
        "TMPDIR": str(isolated.folder),  # a launcher that is killed leaves its files there
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    return isolated


@pytest.fixture
def bare_pmi(script, tmp_path, runtime_dir):
    """Start Python text under a `PmiServer`, which it gives."""
    servers = []

    def start(text, nodes, **options):
        servers.append(PmiServer([sys.executable, script(text)], nodes, tmp_path, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
