"""What encryption costs a TCP link, beside the same link in the clear and `openssl speed`.

python benchmarks/encryption.py [--rounds N]

Both ranks are on this machine, so the kernel's work for both ends of loopback falls on their cores.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import libraries
import numpy as np

from mpiaio.bench.measurements import number_from

PING_PONGS, LARGE_BYTES, LARGE_MESSAGES = 20_000, 4 << 20, 400


def measure() -> None:
    from mpiaio import MPI

    world = MPI.COMM_WORLD
    other, small, large = 1 - world.rank, np.zeros(1), np.ones(LARGE_BYTES, np.uint8)
    steps = [world.Send, world.Recv][:: -1 if world.rank else 1]
    world.Barrier()
    began = time.perf_counter()
    for _ in range(PING_PONGS):
        steps[0](small, other)
        steps[1](small, other)
    microseconds = (time.perf_counter() - began) / PING_PONGS / 2 * 1e6
    began = time.perf_counter()
    for _ in range(LARGE_MESSAGES):
        steps[0](large, other)
    world.Barrier()
    gigabytes = LARGE_MESSAGES * LARGE_BYTES / (time.perf_counter() - began) / 1e9
    if world.rank == 0:
        print(json.dumps([microseconds, gigabytes]))


def cipher_speed(processes: int) -> float:
    """In GB/s for each of some processes at once, for blocks of a full record's size."""
    command = ["openssl", "speed", "-multi", str(processes), "-seconds", "1", "-bytes", "16384"]
    command += ["-evp", "aes-128-gcm"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(report.split()[-1].removesuffix("k")) / 1e6 / processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=number_from(1, 1000), default=5)
    python = Path(sys.executable)
    ours = libraries.Library("mpiaio", "mpiaio", python.with_name("mpiaio-launch"), python)
    rounds = []
    for _ in range(parser.parse_args().rounds):
        (clear_time, clear_speed), (time_taken, speed) = (
            ours.run(2, [__file__, "measure"], {"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": value})
            for value in "01"
        )
        cipher = cipher_speed(1)
        rounds.append(
            {
                "8 bytes in the clear, µs": clear_time,
                "added by encryption, µs": time_taken - clear_time,
                "4 MiB in the clear, GB/s": clear_speed,
                "4 MiB encrypted, GB/s": speed,
                "openssl speed, GB/s": cipher,
                "each of two at once, GB/s": cipher_speed(2),
                "encrypted / openssl speed": speed / cipher,
            }
        )
    for name in rounds[0]:
        print(f"{name:28}{statistics.median(each[name] for each in rounds):6.2f}")


if __name__ == "__main__":
    measure() if sys.argv[1:] == ["measure"] else main()
