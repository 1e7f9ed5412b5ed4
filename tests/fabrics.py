"""Jobs over libfabric's software providers, on loopback."""

import os
from pathlib import Path

import pytest

ON_LOOPBACK = {"FI_TCP_IFACE": "lo", "FI_UDP_IFACE": "lo", "FI_PROVIDER": "tcp"}
OVER_FABRIC = ON_LOOPBACK | {"MPIAIO_TRANSPORT": "ofi"}


def unavailable(reason):
    (pytest.fail if os.environ.get("MPIAIO_REQUIRE_PACKAGES") == "1" else pytest.skip)(reason)


def need_libfabric():
    """Skip the test without it. CI has it."""
    if not Path("/usr/include/rdma/fabric.h").exists():
        unavailable("it needs libfabric: see .ci/install-packages")
