"""`mpiaio bench`, with settings too small to mean anything."""

import json

import pytest
from launching import BIN, LAUNCHER

from mpiaio.bench.measurements import BENCHMARKS

BENCH = [BIN / "mpiaio", "bench", "--max-size=200", "--seconds=0.001"]


def test_json_has_every_benchmark_at_every_size(start):
    report = json.loads(start(*BENCH, "-n", 3, "--json").finish().check().stdout)
    assert report["ranks"] == 3 and report["library"].startswith("mpiaio")
    assert [(result["benchmark"], result["bytes"]) for result in report["results"]] == [
        (name, nbytes)
        for name in BENCHMARKS
        for nbytes in ([0] if name == "barrier" else [8, 32, 128])
    ]
    for result in report["results"]:
        rate = result["bytes"] / result["microseconds"]
        assert result["megabytes_per_second"] == pytest.approx(rate)


def test_under_a_launcher_it_measures_that_job_and_prints_one_table(start):
    lines = start(*LAUNCHER, "-n", 3, *BENCH, "latency").finish().check().stdout.splitlines()
    assert lines[0].endswith("3 ranks") and lines[2].startswith("latency")
    assert [line.split()[0] for line in lines[3:]] == ["SIZE", "8", "32", "128"]


@pytest.mark.parametrize("wrong", ["lag", "-n1", "--seconds=nan", "--max-size=4"])
def test_a_wrong_argument_is_refused(start, wrong):
    result = start(*BENCH, wrong).finish()
    assert result.status == 2 and " is not " in result.stderr
