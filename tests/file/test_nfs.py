"""Linux's own NFS client and server, under User-Mode Linux. The cases are in nfs_cases.py."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from launching import LAUNCHER

HERE = Path(__file__).parent
PACKAGES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpiaio/uml"
KERNEL = PACKAGES / "usr/bin/linux.uml"
VERSIONS = ["3", "4.0", "4.1", "4.2"]

# The launcher's remote shell. A node is a host name, with its own mount at /mnt/shared.
REMOTE_SHELL = """
    exec unshare --uts --mount sh -c \
        'hostname $0 && mount --bind /mnt/$VERSION/$0 /mnt/shared && eval "$1"' "$@"
"""


@pytest.mark.timeout(900)
def test_two_nodes_share_a_file_on_nfs(script, start, tmp_path):
    if not KERNEL.exists() or not shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin:/bin"):
        reason = "it needs iproute2, and the User-Mode Linux that .ci/install-nfs unpacks"
        (pytest.fail if os.environ.get("MPIAIO_REQUIRE_NFS") == "1" else pytest.skip)(reason)
    shell = f"sh {script(REMOTE_SHELL, 'node.sh')}"
    launch = [*LAUNCHER, "--hosts", "a,b", "--rsh", shell, HERE / "nfs_cases.py"]
    # On a busy machine the emulated nodes can miss the launcher's time limit for their start.
    # Only that is tried again: the first case makes the directory.
    jobs = f"""
        export MPIAIO_RUNTIME_DIR=/run/mpiaio OPENBLAS_NUM_THREADS=1 VERSION
        for VERSION in {" ".join(VERSIONS)}; do
            for attempt in 1 2 3 4; do
                [ -d /mnt/export/$VERSION ] || {shlex.join(map(str, launch))} $VERSION
            done
        done
    """
    boot = [HERE / "nfs-up.sh", PACKAGES, "sh", script(jobs, "jobs.sh")]
    init = script(f"#!/bin/sh\nexec {shlex.join(map(str, boot))}\n", "init")
    init.chmod(0o755)
    machine = start(
        *("timeout", "--kill-after", 2, 840, "setsid", "--wait", KERNEL, "mem=900M", "quiet"),
        *("root=/dev/root", "rootfstype=hostfs", "rootflags=/", "ro", f"init={init}"),
        *("con=null", "con0=null,fd:1"),
        env={"HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
    )
    result = machine.finish(timeout=860)
    passed = [line for line in result.lines if line.endswith(" passed")]
    assert passed == [f"version {version} passed" for version in VERSIONS], result.stdout
