"""Which processes use a fabric, and what loading libfabric leaves behind."""

import subprocess
import textwrap

import pytest
from compiling import need
from fabrics import ON_LOOPBACK, OVER_FABRIC
from mpi_checks import unavailable

from mpiaio.runtime import fabric

# `kinds()` exchanges a message with each rank, and names the kind of link that carried it.
PRELUDE = """
import os, signal, sys, time
from pathlib import Path
from mpiaio.runtime import fabric, fabric_links

def kinds():
    from mpiaio import MPI
    from mpiaio.runtime import process

    world = MPI.COMM_WORLD
    payloads = [bytes([rank]) * 300_000 for rank in range(world.size)]
    assert world.allgather(payloads[world.rank]) == payloads
    for distance in range(1, world.size):
        target, source = (world.rank + distance) % world.size, (world.rank - distance) % world.size
        assert world.sendrecv(payloads[world.rank], target, source=source) == payloads[source]
    return [type(peer.links[0]).__name__.removesuffix("Link") for peer in process.world_peers()]

def is_loaded():
    return "libfabric" in Path("/proc/self/maps").read_text()
"""
# A host is only a name, which is enough to make it another node.
UNSHARE = "unshare --user --map-current-user --keep-caps --uts"
REMOTE_SHELL = f"""exec {UNSHARE} sh -c 'hostname $0 && eval "$1"' "$@" """
BY_DEFAULT = ON_LOOPBACK | {"MPIAIO_TRANSPORT": "auto", "MPIAIO_INTERFACE": "lo"}


def program(text):
    return PRELUDE + textwrap.dedent(text)


@pytest.fixture
def on_nodes(launch, script):
    """Run a program with one rank on each of some nodes, where `NODE` is that node's name."""
    need("unshare")
    need("hostname")
    if subprocess.run([*UNSHARE.split(), "true"], capture_output=True, timeout=60).returncode:
        unavailable("it needs user namespaces")

    def on_nodes(text, nodes, env):
        options = ["--hosts", nodes, "--rsh", f"sh {script(REMOTE_SHELL, 'node.sh')}"]
        text = program(f"NODE = os.uname().nodename\n{textwrap.dedent(text)}")
        return launch(text, nodes.count(",") + 1, options=options, env=env)

    return on_nodes


def test_one_node_never_loads_it(launch):
    text = """
        fabric._DEVICE_FOLDERS = {"tcp": "/"}
        print(*sorted(kinds()), is_loaded())
    """
    assert launch(program(text), env=BY_DEFAULT).check().lines == ["Self SharedMemory False"] * 2


def test_nodes_use_it_where_both_have_the_same_device(on_nodes):
    """The tcp provider stands in for a device on a and b. Node c has none, and d another kind."""
    text = """
        fabric._DEVICE_FOLDERS = {"udp;ofi_rxd" if NODE == "d" else "tcp": "/"}
        if NODE == "c":
            fabric._DEVICE_FOLDERS = {"verbs;ofi_rxm": "/sys/class/absent"}
        if NODE == "d":
            os.environ["FI_PROVIDER"] = "udp,ofi_rxd"
        print(NODE, *kinds(), is_loaded())
    """
    assert on_nodes(text, "a,b,c,d", BY_DEFAULT).check().lines == [
        "a Self Fabric Tcp Tcp True",
        "b Fabric Self Tcp Tcp True",
        "c Tcp Tcp Self Tcp False",
        "d Tcp Tcp Tcp Self True",
    ]


def test_a_software_provider_is_never_chosen_by_default(on_nodes):
    text = """
        fabric._DEVICE_FOLDERS = dict.fromkeys(fabric._DEVICE_FOLDERS, "/")
        print(*sorted(kinds()), is_loaded())
    """
    result = on_nodes(text, "a,b", BY_DEFAULT).check()
    assert (result.lines, result.stderr) == (["Self Tcp True"] * 2, "")


def test_asking_for_encryption_rules_a_fabric_out(on_nodes, launch):
    text = """
        fabric._DEVICE_FOLDERS = {"tcp": "/"}
        print(*sorted(kinds()), is_loaded())
    """
    encrypt = {"MPIAIO_ENCRYPT": "1"}
    assert on_nodes(text, "a,b", BY_DEFAULT | encrypt).check().lines == ["Self Tcp False"] * 2
    result = launch(program(text), env=OVER_FABRIC | encrypt)
    assert result.status == 1 and "a fabric is not encrypted" in result.stderr


# The acceptor then drops the opener's packets, as it would a stranger's.
WRONG_TOKEN = """
    fabric._DEVICE_FOLDERS = {"tcp": "/"}
    fabric_links.PROBE_SECONDS = fabric_links.REQUIRED_PROBE_SECONDS = 0.5
    make = fabric_links.FabricLink
    fabric_links.FabricLink = lambda *first: make(*first[:3], first[3] ^ first[4] << 63, first[4])
    print(*sorted(kinds()))
"""


def test_packets_without_the_token_are_dropped_and_tcp_takes_over(on_nodes):
    result = on_nodes(WRONG_TOKEN, "a,b", BY_DEFAULT).check()
    assert result.lines == ["Self Tcp"] * 2
    assert "provider does not reach node" in result.stderr and "so TCP is used" in result.stderr


def test_a_required_fabric_that_does_not_reach_the_peer_is_an_error(launch):
    result = launch(program(WRONG_TOKEN), env=OVER_FABRIC)
    assert result.status == 1
    assert "MPIAIO_TRANSPORT is 'ofi', but libfabric's tcp" in result.stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"MPIAIO_LIBFABRIC": "/absent/libfabric.so"}, "/absent/libfabric.so: cannot open"),
        ({"MPIAIO_LIBFABRIC": "libm.so.6"}, "undefined symbol: fi_getinfo"),
        ({"FI_PROVIDER": "absent"}, "finds no device with messages and remote reads"),
        ({"FI_PROVIDER": ""}, "no InfiniBand, RoCE, EFA or Slingshot device"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(launch, settings, cause):
    text = "fabric._DEVICE_FOLDERS = {}\nfrom mpiaio import MPI"
    result = launch(program(text), env=OVER_FABRIC | settings)
    assert result.status == 1
    assert "MPIAIO_TRANSPORT is 'ofi', but " in result.stderr and cause in result.stderr


def test_loading_it_leaves_the_process_as_it_was(launch):
    text = """
        import ctypes

        def handlers():
            actions = [ctypes.create_string_buffer(256) for _ in range(32)]
            for number, action in enumerate(actions):
                ctypes.CDLL(None).sigaction(number, None, action)
            return [action[:8] for action in actions]

        def state():
            return handlers(), dict(os.environ), fabric.descriptors._inheritable()

        def open_and_compare(job, open_fabric=fabric.open_fabric):
            before = state()
            opened = open_fabric(job)
            print(state() == before, is_loaded())
            return opened

        from mpiaio.runtime import connections
        connections.open_fabric = open_and_compare
        from mpiaio import MPI
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("interrupted")
    """
    result = launch(program(text), env=OVER_FABRIC).check()
    assert result.lines == ["True True"] * 2 + ["interrupted"] * 2


def test_links_to_spawned_jobs_open_and_close(launch):
    text = """
        from mpiaio import MPI
        from mpiaio.runtime import links

        parent = MPI.Comm.Get_parent()
        for _ in range(1 if parent else 2):
            other = parent or MPI.COMM_SELF.Spawn(sys.executable, [__file__])
            assert other.sendrecv(bytes(300_000), 0) == bytes(300_000)
            print(*{type(link).__name__ for link in links._links})
            other.Disconnect()
            while links._links:
                time.sleep(0.01)
    """
    assert launch(program(text), 1, env=OVER_FABRIC).check().lines == ["FabricLink"] * 4


def test_a_nodes_ranks_take_turns_at_devices_on_one_network():
    devices = [("efa", "first", 12), ("efa", "first", 12), ("efa", "second", 12), ("tcp", "lo", 2)]
    assert [fabric.choose_device(devices, rank, None) for rank in range(3)] == [0, 2, 0]
    assert fabric.choose_device([("verbs;ofi_rxm", name, 2) for name in "ab"], 1, None) == 0
    in_two_formats = [("cxi", name, address_format) for name in "ab" for address_format in (15, 14)]
    assert [fabric.choose_device(in_two_formats, rank, None) for rank in range(3)] == [0, 2, 0]


def test_the_interface_that_is_set_picks_the_device():
    devices = [("tcp", "eth0", 2), ("tcp", "eth1", 2), ("udp;ofi_rxd", "eth2", 2)]
    assert [fabric.choose_device(devices, 0, name) for name in ("eth1", "eth2")] == [1, 0]
