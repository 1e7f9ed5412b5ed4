"""An HTTP service on a pool. It survives `kill -9` of a worker, and drains on SIGTERM.

python examples/pool_service.py --port 8000 &
curl localhost:8000/primes/1000000
curl localhost:8000/workers
"""

import argparse
import asyncio
import contextlib
import json
import math
import re
import signal
from http import HTTPStatus

import mpiaio
from mpiaio.futures import Pool, WorkerDied

DEADLINE_SECONDS = 20
READING_SECONDS = 5


def count_primes(limit: int) -> int:
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, limit))


async def answer(pool: Pool, request: list[str]) -> tuple[HTTPStatus, object]:
    match request:
        case ["GET", "/workers", _]:
            return HTTPStatus.OK, pool.pids
        case ["GET", path, _] if found := re.fullmatch(r"/primes/([0-9]{1,18})", path):
            try:
                async with asyncio.timeout(DEADLINE_SECONDS):  # which stops the task too
                    return HTTPStatus.OK, await pool.submit(count_primes, int(found[1]))
            except TimeoutError:
                return HTTPStatus.GATEWAY_TIMEOUT, "it took too long"
            except WorkerDied as error:  # for the second time
                return HTTPStatus.INTERNAL_SERVER_ERROR, str(error)
    return HTTPStatus.NOT_FOUND, "try /primes/1000 or /workers"


async def serve(pool: Pool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    bad_client = OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError
    with contextlib.closing(writer), contextlib.suppress(*bad_client):
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), READING_SECONDS)
        status, value = await answer(pool, head.decode("latin-1").split()[:3])
        writer.write(f"HTTP/1.0 {status} {status.phrase}\r\n\r\n{json.dumps(value)}\n".encode())
        await writer.drain()


async def main(port: int, workers: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # The task group ends first, so the requests that have begun still have their workers.
    async with Pool(workers, retries=1) as pool, asyncio.TaskGroup() as requests:

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            requests.create_task(serve(pool, reader, writer))

        server = await asyncio.start_server(accept, "127.0.0.1", port)
        print(f"serving on port {server.sockets[0].getsockname()[1]}", flush=True)
        await stop.wait()
        server.close()
    print("drained")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    mpiaio.run(main(options.port, options.workers))
