"""Whether a process uses a fabric, and on which of libfabric's providers and devices."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from mpiaio import errors
from mpiaio._binding import FabricEndpoint
from mpiaio.runtime import descriptors, settings
from mpiaio.runtime.bootstrap.job import Job

# The providers that drive a device, the best first, each with the folder where the kernel lists its
# devices. Others must be named, since they would only bypass TCP's encryption.
_DEVICE_FOLDERS = {
    "cxi": "/sys/class/cxi",
    "efa": "/sys/class/infiniband",
    "verbs;ofi_rxm": "/sys/class/infiniband",
}
_ON_ONE_NETWORK = ("cxi", "efa")  # so a node's ranks may take turns at its devices
# Processes reach each other over these providers only if they agree on the variable.
_JOB_KEYS = {"opx": "FI_OPX_UUID", "psm2": "FI_PSM2_UUID", "psm3": "FI_PSM3_UUID"}
_FIRST_FORK_SAFE_KERNEL = (5, 12)  # from here on, a fork copies pinned pages at once


class Fabric(NamedTuple):
    """An open endpoint, and what a peer must know of it."""

    endpoint: FabricEndpoint
    provider: str
    network: str  # only processes that agree on this try to reach each other
    address: bytes
    is_required: bool
    unreached_nodes: set[str]


def open_fabric(job: Job) -> Fabric | None:
    """For a process that is to talk to other nodes. None if it is to use TCP alone."""
    transport = settings.transport()
    if transport == "ofi" and settings.encryption():
        detail = "MPIAIO_TRANSPORT is 'ofi' and MPIAIO_ENCRYPT is 1, but a fabric is not encrypted"
        raise errors.MPIError(errors.ERR_ARG, detail)
    if transport == "tcp" or settings.encryption():
        return None
    providers: list[str | None] = [p for p, path in _DEVICE_FOLDERS.items() if _has_entries(path)]
    if transport == "auto":
        with contextlib.suppress(OSError):
            return _open(job, providers, is_required=False) if providers else None
        return None
    if os.environ.get("FI_PROVIDER", "")[:1] not in ("", "^"):
        providers = [None]  # libfabric then offers those that the variable names
    try:
        return _open(job, providers, is_required=True)
    except OSError as error:
        cause = descriptors.describe(error)
        raise errors.MPIError(errors.ERR_OTHER, f"MPIAIO_TRANSPORT is 'ofi', but {cause}") from None


def _has_entries(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.listdir(folder))


def _open(job: Job, providers: list[str | None], is_required: bool) -> Fabric:
    if not providers:
        raise OSError(
            "this node has no InfiniBand, RoCE, EFA or Slingshot device. To use libfabric without "
            "one, name a provider, as with FI_PROVIDER=tcp"
        )
    with (
        contextlib.ExitStack() as on_error,
        _defaults_for_providers(job),
        descriptors.closing_on_exec(),
    ):
        endpoint = FabricEndpoint()
        on_error.callback(endpoint.close)
        with _failing_as("libfabric cannot be loaded (MPIAIO_LIBFABRIC can give its path)"):
            endpoint.load(os.fsencode(settings.libfabric()))
        with _failing_as("libfabric cannot list its devices"):
            devices = next(filter(None, map(endpoint.find, providers)), None)
        if devices is None:
            wanted = " or ".join(name for name in providers if name) or "any provider"
            if "FI_PROVIDER" in os.environ:
                wanted += f", with FI_PROVIDER={os.environ['FI_PROVIDER']}"
            raise OSError(f"libfabric finds no device with messages and remote reads for {wanted}")
        index = choose_device(devices, job.rank, settings.interface())
        provider, name, address_format = devices[index]
        with _failing_as(f"libfabric's {provider} provider cannot open {name}"):
            address = endpoint.open(index)
        job_key = os.environ[_JOB_KEYS[provider]] if provider in _JOB_KEYS else ""
        on_error.pop_all()
    network = f"{provider} {address_format} {job_key}"
    return Fabric(endpoint, provider, network, address, is_required, set())


def choose_device(devices: list[tuple[str, str, int]], rank: int, interface: str | None) -> int:
    """An index into what `FabricEndpoint.find` has listed, where a device may be more than once."""
    provider = devices[0][0]
    if provider not in _ON_ONE_NETWORK:  # over IP, a device has its interface's name
        named = (i for i, device in enumerate(devices) if device[:2] == (provider, interface))
        return next(named, 0)
    # cxi lists each device with two address formats, which do not reach each other.
    choices = list(dict.fromkeys(each for each in devices if each[::2] == devices[0][::2]))
    return devices.index(choices[rank % len(choices)])


@contextlib.contextmanager
def _failing_as(context: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"{context}: {descriptors.describe(error)}") from None


@contextlib.contextmanager
def _defaults_for_providers(job: Job) -> Iterator[None]:
    """Set the variables that the user has not, for as long as libfabric reads them."""
    import hashlib  # a job on one node needs none of these
    import re
    import uuid

    job_key = uuid.UUID(bytes=hashlib.sha256(job.id.encode()).digest()[:16])
    defaults = dict.fromkeys(_JOB_KEYS.values(), str(job_key))
    defaults |= {"IPATH_NO_BACKTRACE": "1", "UCX_DEBUG_SIGNO": "0"}  # no signal handlers
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _FIRST_FORK_SAFE_KERNEL:
        defaults |= {"RDMAV_FORK_SAFE": "1", "FI_EFA_FORK_SAFE": "1"}
    # Shared memory is another transport's job, and with its own, EFA has no descriptor to sleep on.
    defaults["FI_EFA_ENABLE_SHM_TRANSFER"] = "0"
    defaults["FI_OFI_RXD_MAX_UNACKED"] = "32"  # more overflow a UDP socket, and stall for seconds
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
