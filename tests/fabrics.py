"""Jobs over libfabric's software providers, on loopback."""

from pathlib import Path

from mpi_checks import unavailable

ON_LOOPBACK = {"FI_TCP_IFACE": "lo", "FI_UDP_IFACE": "lo", "FI_PROVIDER": "tcp"}
OVER_FABRIC = ON_LOOPBACK | {"MPIAIO_TRANSPORT": "ofi"}


def need_libfabric():
    """Skip the test without it. CI has it."""
    if not Path("/usr/include/rdma/fabric.h").exists():
        unavailable("it needs libfabric: see .ci/install-packages")
