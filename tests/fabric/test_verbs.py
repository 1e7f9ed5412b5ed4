"""Real verbs: Linux's Soft-RoCE device, in an emulated machine.

No software provider demands registered buffers or chooses its own keys, so only this covers that.
"""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from launching import LAUNCHER

HERE = Path(__file__).parent
PACKAGES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpiaio/rdma-vm"

# The launcher's remote shell. A node is only a host name.
REMOTE_SHELL = """exec unshare --uts sh -c 'hostname $0 && eval "$1"' "$@" """
# With the default sizes, Soft-RoCE cannot make the completion queue.
SETTINGS = """
    export FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=dummy0 FI_UNIVERSE_SIZE=4
    export FI_OFI_RXM_MSG_RX_SIZE=128 MPIAIO_RUNTIME_DIR=/run/mpiaio OPENBLAS_NUM_THREADS=1
    export MPIAIO_DEADLOCK_SECONDS=0 MPIAIO_STALL_SECONDS=0
"""
CHOSEN_BY_DEFAULT = """
    from mpiaio import MPI
    from mpiaio.runtime import fabric_links, process

    fabric_links.PROBE_SECONDS = 120  # connecting is slow under emulation
    open(f"/run/started{MPI.COMM_WORLD.rank}", "w").close()
    peer = 1 - MPI.COMM_WORLD.rank
    assert MPI.COMM_WORLD.sendrecv(bytes(1 << 20), peer) == bytes(1 << 20)
    print("chose", *{type(link).__name__ for link in process.world_peers()[peer].links})
"""


def launching(*arguments):
    return shlex.join(map(str, [*LAUNCHER, *arguments]))


@pytest.mark.timeout(1900)
def test_messages_and_windows_go_over_verbs(script, start):
    if not PACKAGES.exists():
        reason = "it needs the QEMU and the kernel that .ci/install-rdma-vm unpacks"
        (pytest.fail if os.environ.get("MPIAIO_REQUIRE_VERBS") == "1" else pytest.skip)(reason)
    nodes = ["--hosts", "a,b", "--rsh", f"sh {script(REMOTE_SHELL, 'node.sh')}"]
    # On a busy machine the emulated nodes can miss the launcher's time limit for their start.
    # Only that is tried again.
    jobs = f"""{SETTINGS}
        export MPIAIO_LIBFABRIC={shlex.quote(os.environ.get("MPIAIO_LIBFABRIC", ""))}
        export MPIAIO_TRANSPORT=ofi
        {launching("-n", 2, HERE / "fabric_cases.py", "verbs", 5 << 20, 6)}
        {launching("-n", 4, "--on-failure", "continue", HERE / "killed_peer.py", 1 << 20)}
        unset MPIAIO_TRANSPORT
        for attempt in 1 2 3 4; do
            [ -e /run/started0 ] || {launching(*nodes, script(CHOSEN_BY_DEFAULT))}
        done
    """
    machine = start(
        *("timeout", "--kill-after", 2, 1800, HERE / "rdma-vm.sh", PACKAGES),
        script(jobs, "jobs.sh"),
        stdin=subprocess.DEVNULL,
    )
    result = machine.finish(timeout=1820)
    expected = ["chose FabricLink", "chose FabricLink", "passed", "survived"]
    assert [line for line in result.lines if line in expected] == expected, result.stdout
