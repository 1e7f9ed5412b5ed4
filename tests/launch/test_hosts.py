"""Host lists and files, and launches through a stand-in for ssh that stays on this machine."""

import json
import random
import re

import pytest
from launching import LAUNCHER

from mpiaiod.launch import hosts
from mpiaiod.wire import Refusal


@pytest.mark.parametrize(
    "text",
    [
        "a slots=2\nb.example slots=1\n",
        "a:2\nb.example",
        "a\nb.example\na\n",
        "a\nb.example\nA\n",
        "\ufeff# nodes\r\n\r\n\ta\tslots = 2 max_slots=4 # big\r\n  b.example  \r\n",
        "a max-slots=2\rb.example : 1\r",
    ],
)
def test_host_file_forms(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    assert list(hosts.read_hostfile(tmp_path / "hosts").items()) == [("a", 2), ("b.example", 1)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"a:x", "not 'x'"),
        (b"a:0", "above 0"),
        (b"a slots=-1", "not '-1'"),
        (b"a slots=", "not ''"),
        (b"a:" + b"9" * 5000, "whole number"),
        (b"a 4", "'4' is not understood"),
        (b"a cpus=4", "'cpus=4' is not understood"),
        (b"a:2 slots=3", "given twice"),
        (b"a slots=3 max_slots=2", "more than max_slots"),
        (b"a,b", "not a host name"),
        (b"-oProxyCommand=x", "not a host name"),
        (b"me@-x", "not a host name"),
        (b"a;b", "not a host name"),
        ("a".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_line_is_named(tmp_path, line, cause):
    path = tmp_path / "hosts"
    path.write_bytes(b"good\n\n" + line)
    with pytest.raises(Refusal, match=f"{re.escape(str(path))}, line 3: .*{re.escape(cause)}"):
        hosts.read_hostfile(path)


def test_unusable_host_files(tmp_path):
    (tmp_path / "empty").write_text("# nothing\n")
    for path, cause in [("empty", "no host"), ("none", "No such file"), ("/dev/zero", "limit")]:
        with pytest.raises(Refusal, match=cause):
            hosts.read_hostfile(tmp_path / path)


def test_host_lists():
    assert hosts.parse_hosts("a, me@b:4,a,[fe80::1]:2") == {"a": 2, "me@b": 4, "fe80::1": 2}


def test_slurm_allocation():
    environment = {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": "n[09-10,3],r[1-2]x[5],login",
        "SLURM_TASKS_PER_NODE": "4(x3),2,1(x2)",
    }
    expected = {"n09": 4, "n10": 4, "n3": 4, "r1x5": 2, "r2x5": 1, "login": 1}
    assert hosts.slurm_slots(environment) == expected
    assert hosts.slurm_slots({}) is None


def test_ranks_fill_the_slots_in_order_and_wrap_round():
    rng = random.Random(3)
    for _ in range(100):
        slots = {name: rng.randint(1, 4) for name in "abcd"[: rng.randint(1, 4)]}
        count = rng.randint(1, 30)
        model = "".join(name * number for name, number in slots.items()) * count
        assert hosts.place_ranks(slots, count) == list(model[:count])


@pytest.fixture
def rsh(tmp_path):
    path = tmp_path / "my rsh"
    path.write_text(
        "#!/bin/sh\n"
        '[ "$1" = down ] && { echo "no route to $1" >&2; exit 255; }\n'
        'printf "a login banner\\nand more"; cd /\n'
        'exec env -i PATH=/usr/bin:/bin WHERE="$1" sh -c "$2"\n'
    )
    path.chmod(0o755)
    return ["--rsh", f"'{path}'"]


def test_placement_and_environment(start, script, rsh, tmp_path):
    show = script("""
        import json, os, sys
        from mpiaio import MPI
        names = ("WHERE", "PASSED", "GIVEN", "PRIVATE", "MPIAIO_ANY")
        facts = MPI.COMM_WORLD.gather([*map(os.getenv, names), os.getcwd(), sys.argv[1:]])
        if facts:
            print(json.dumps(facts))
    """)
    words = ["a b", "'\"", "$HOME `x`;", ""]
    common = [*rsh, "-x", "PASSED", "-x", "GIVEN=$1 '2'", show, *words]
    env = {"PASSED": "p", "PRIVATE": "q", "MPIAIO_ANY": "m"}
    for options, where in [
        ("--hosts a,b:2", "abb"),
        ("--hosts a,b -n 3", "aba"),
        ("--hosts a,b:4 --ppn 2 -n 3", "aab"),
    ]:
        result = start(*LAUNCHER, *options.split(), *common, env=env).finish().check()
        rest = ["p", "$1 '2'", None, "m", str(tmp_path), words]
        assert json.loads(result.stdout) == [[host, *rest] for host in where]


def test_unreachable_host_is_named_and_nothing_starts(start, rsh):
    result = start(*LAUNCHER, *rsh, "--hosts", "localhost,a,down", "echo", "ran").finish()
    assert (result.status, result.stdout) == (1, "")
    assert result.stderr == "mpiaio-launch: cannot start mpiaio on down: no route to down\n"


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"SLURM_STEP_NUM_TASKS": "2"}, "srun --mpi=pmi2"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "mpiaio-launch -n"),
        ({"PMI_PORT": "x:1"}, "leave out -pmi-port"),
    ],
)
def test_other_launchers_are_refused(launch, variables, advice):
    text = "from mpiaio import MPI; print(MPI.COMM_WORLD.size)"
    result = launch(text, None, env=variables)
    assert (result.status, result.stdout) == (1, "")
    assert advice in result.stderr
    assert launch(text, 2, env=variables).check().lines == ["2", "2"]
