"""A service that factors numbers, for clients that come and go. One rank serves them all.

python examples/compute_service.py &
python examples/compute_client.py 2024 600851475143
python examples/compute_client.py --stop
"""

import asyncio

import mpiaio
from mpiaio import MPI

SERVICE = "factors"


def factors_of(number: int) -> list[int]:
    factors, candidate = [], 2
    while candidate * candidate <= number:
        if number % candidate:
            candidate += 1
        else:
            factors.append(candidate)
            number //= candidate
    return [*factors, number] if number > 1 else factors


async def serve(client: MPI.Intercomm, stop: asyncio.Event) -> None:
    """Answer one client until it says "bye" or "stop". Its death ends only this task."""
    try:
        async with client:  # which disconnects
            while isinstance(request := await client.irecv(source=0), int):
                await client.isend(await asyncio.to_thread(factors_of, request), dest=0)
            if request == "stop":
                stop.set()
    except MPI.Exception as error:
        print(f"lost a client: {error}", flush=True)


async def admit(port: str, tasks: asyncio.TaskGroup, stop: asyncio.Event) -> None:
    while True:
        tasks.create_task(serve(await MPI.COMM_SELF.Iaccept(port), stop))


async def main() -> None:
    port = MPI.Open_port()
    await MPI.Ipublish_name(SERVICE, port)
    print(f"serving as {SERVICE!r}", flush=True)
    stop = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:  # which waits for the clients that are still there
        accepting = tasks.create_task(admit(port, tasks, stop))
        await stop.wait()
        await MPI.Iunpublish_name(SERVICE, port)
        accepting.cancel()
        MPI.Close_port(port)


if __name__ == "__main__" and MPI.COMM_WORLD.rank == 0:
    mpiaio.run(main())
