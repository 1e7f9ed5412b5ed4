"""The examples of docs/services.md."""

import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_compute_service(start):
    client = [sys.executable, EXAMPLES / "compute_client.py"]
    early = start(*client, 600851475143, 13)
    service = start(sys.executable, EXAMPLES / "compute_service.py")
    assert early.finish().check().stdout == "600851475143 = 71 * 839 * 1471 * 6857\n13 = 13\n"
    assert start(*client, "--stop").finish().check().stdout == "2024 = 2 * 2 * 2 * 11 * 23\n"
    assert service.finish().check().stdout == "serving as 'factors'\n"


def test_task_farm(start):
    output = start(sys.executable, EXAMPLES / "task_farm.py").finish().check().stdout
    assert "worker 0 died" in output
    assert output.endswith("17984 primes below 200000\n")
