"""A cut link is reported, and a busy peer is not. CUT_IN_REAL_TIME=1 keeps the real limits."""

import os
import sys
from pathlib import Path

import pytest
from clusters.cluster import Cluster
from clusters.needs import need_namespaces
from fabrics import OVER_FABRIC, need_libfabric

OVER_TCP = {"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": "1"}
IN_REAL_TIME = os.environ.get("CUT_IN_REAL_TIME") == "1"
PROGRAM = [sys.executable, Path(__file__).with_name("cut_network.py")]
ALONE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Small buffers, so that a flood fills them.
SET_UP = 'ip link set lo up; echo 4096 65536 65536 | tee /proc/sys/net/ipv4/tcp_?mem >&2; "$@"'


def start_cases(cluster, launcher, cases, transport=OVER_TCP):
    """All at once, each with a network and a folder of its own."""
    need_namespaces("ip")
    for case in cases:
        (folder := cluster.folder / case).mkdir()
        settings = transport | {"MPIAIO_RUNTIME_DIR": str(folder / "run"), "TMPDIR": str(folder)}
        settings["MPIAIO_DEADLOCK_SECONDS"] = "0"  # the idle case is a deadlock too
        command = [*ALONE, "sh", "-c", SET_UP, "sh", *launcher, "-n", 2, *PROGRAM, case]
        own = Cluster(folder, **cluster.environment | settings)
        cluster.started.append(own.start(*command, *[] if IN_REAL_TIME else ["--quick"]))
    return dict(zip(cases, cluster.started, strict=True))


@pytest.mark.timeout(300)
def test_under_mpiaio_launch(isolated):
    cases = ["idle", "send", "flood", "outage", "busy", "brief"]
    jobs = start_cases(isolated, ["mpiaio-launch"], cases)
    for case in ("busy", "brief"):
        assert jobs.pop(case).finish(timeout=200).check().lines == ["together"] * 2
    for case, job in jobs.items():
        assert job.finish(timeout=100).status == 1
        reports = [path.read_text() for path in isolated.folder.glob(f"{case}/knows-*")]
        seconds, error = max(reports).split(" ", 1)
        assert int(seconds) < 60
        assert "has not answered" in error or "link has ended" in error


@pytest.mark.timeout(300)
@pytest.mark.parametrize("launcher", ["hydra", "openmpi"])
def test_under_another_launcher(launcher, request):
    cluster = request.getfixturevalue(launcher)
    command = ["mpiexec.hydra" if launcher == "hydra" else "mpiexec"]
    for job in start_cases(cluster, command, ["idle", "flood"]).values():
        result = job.finish(timeout=70)
        assert result.status != 0 and "died, or cannot be reached" in result.stderr


@pytest.mark.timeout(300)
def test_over_a_fabric(isolated):
    need_libfabric()
    for job in start_cases(isolated, ["mpiaio-launch"], ["flood"], OVER_FABRIC).values():
        result = job.finish(timeout=70)
        assert result.status == 1 and "died, or cannot be reached" in result.stderr
