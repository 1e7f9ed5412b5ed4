"""Spawning and ports, for compiled callers. Only the root's arguments may be read."""

from typing import Any

from mpiaio import MPI, errors
from mpiaio._binding import load, load_array, load_text, object_of, store_array
from mpiaio.constants import COMPILED_MAX_PORT_NAME
from mpiaio.libmpi.arguments import texts


def _arguments(address: int) -> list[str]:
    count = 0
    while address and load(address + 8 * count, 8):
        count += 1
    return texts(address, count)


def _store_codes(address: int, codes: list[int]) -> None:
    if address:
        store_array(address, 4, codes, len(codes))


def spawn(
    command: int, argv: int, maxprocs: int, info: int, root: int, comm: MPI.Intracomm, errcodes: int
) -> MPI.Intercomm:
    given: tuple[Any, ...] = "", None, 0, MPI.INFO_NULL
    if comm.rank == root:
        given = load_text(command), _arguments(argv), maxprocs, object_of(MPI.Info, info)
    codes: list[int] = []
    try:
        return comm.Spawn(*given, root=root, errcodes=codes)  # type: ignore[misc]
    finally:
        _store_codes(errcodes, codes)


def spawn_multiple(
    count: int,
    commands: int,
    argvs: int,
    maxprocs: int,
    infos: int,
    root: int,
    comm: MPI.Intracomm,
    errcodes: int,
) -> MPI.Intercomm:
    given: tuple[Any, ...] = [], None, None, MPI.INFO_NULL
    if comm.rank == root:
        given = (
            texts(commands, count),
            [*map(_arguments, load_array(argvs, 8, count))] if argvs else None,
            load_array(maxprocs, 4, count),
            [object_of(MPI.Info, info) for info in load_array(infos, 4, count)],
        )
    codes: list[list[int]] = []
    try:
        return comm.Spawn_multiple(*given, root=root, errcodes=codes)  # type: ignore[misc]
    finally:
        _store_codes(errcodes, [code for each in codes for code in each])


def port_and_info(name: int, info: int, root: int, comm: MPI.Comm) -> tuple[str, MPI.Info]:
    return (
        (load_text(name), object_of(MPI.Info, info)) if comm.rank == root else ("", MPI.INFO_NULL)
    )


def shortened(name: str) -> str:
    """A name for the same port that fits C's array, if need be without its worse addresses."""
    from mpiaio.comm.dynamic import ports

    if len(name) < COMPILED_MAX_PORT_NAME:
        return name
    address = ports.address_of(name)
    # On the port's own node, the alias leads to the socket as well as the path does.
    for shorter in address, address._replace(path=address.alias):
        for kept in range(len(address.tcp), bool(address.tcp) - 1, -1):
            name = shorter._replace(tcp=address.tcp[:kept]).name
            if len(name) < COMPILED_MAX_PORT_NAME:
                return name
    detail = f"its name does not fit the {COMPILED_MAX_PORT_NAME} bytes of MPI_MAX_PORT_NAME"
    raise errors.MPIError(errors.ERR_PORT, detail)


def open_port(info: MPI.Info) -> str:
    name = MPI.Open_port(info)
    try:
        return shortened(name)
    except errors.MPIError:
        MPI.Close_port(name)
        raise
