"""Host lists and files, and launches through a stand-in for ssh that stays on this machine."""

import json
import random
import re
from collections import Counter

import pytest
from launching import LAUNCHER

from mpiaiod.launch import hosts
from mpiaiod.launch.binding import processors_for
from mpiaiod.launch.placement import place_ranks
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
        "a cpu=2 // two\nb.example count=1",
        "/* old:\nc slots=9 */ a slots-max=2 /* x */\nb.example # /* no block",
        "head slots=0\nc:0\na:2\nb.example\nd\n^d",
    ],
)
def test_host_file_forms(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    slots = hosts.slots_of(hosts.read_hostfile(tmp_path / "hosts"))
    assert list(slots.items()) == [("a", 2), ("b.example", 1)]


def test_host_file_keys(tmp_path):
    lines = [
        "a:2 user=me binding=user:0,1",
        "b slots=1 max_slots=3 port=2222 username=you",
        "you@b",
        "fd00::3 slots=2",
        "cafe:2",
    ]
    (tmp_path / "hosts").write_text("\n".join(lines))
    assert hosts.read_hostfile(tmp_path / "hosts") == {
        "me@a": {"slots": 2, "binding": "user:0,1"},
        "you@b": {"slots": 2, "max_slots": 4, "port": 2222},
        "fd00::3": {"slots": 2},
        "cafe": {"slots": 2},
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"a:x", "not 'x'"),
        (b"a ifhn=a-ib", "ifhn= is not supported: choose the network"),
        (b"a Sockets=2", "Sockets= is not supported"),
        (b"a binding=socket", "binding 'socket' is not supported"),
        (b"a port=70000", "not a port"),
        (b"a user=-oProxyCommand=x", "not a user name"),
        (b"me@a user=you", "user is given twice"),
        (b"+n1", "relative hosts, such as +n1"),
        (b"rank 0=a slot=1", "rank files"),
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
    texts = {"empty": "# x\na slots=0", "open": "a /* b", "ports": "a port=1\na port=2"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    causes = {"empty": "no host", "open": "without its", "ports": "two values for port"}
    for path, cause in (causes | {"none": "No such file", "/dev/zero": "limit"}).items():
        with pytest.raises(Refusal, match=cause):
            hosts.read_hostfile(tmp_path / path)


def test_host_lists():
    assert hosts.parse_hosts("a, me@b:4,a,[fe80::1]:2") == {"a": 2, "me@b": 4, "fe80::1": 2}


def test_ranks_fill_the_slots_in_order_and_wrap_round():
    rng = random.Random(3)
    for _ in range(100):
        slots = {name: rng.randint(1, 4) for name in "abcd"[: rng.randint(1, 4)]}
        count = rng.randint(1, 30)
        model = "".join(name * number for name, number in slots.items()) * count
        placed = place_ranks(hosts.with_slots(slots), count, Counter())
        assert [slot.host for slot in placed] == list(model[:count])


@pytest.mark.parametrize("by_node", [False, True])
def test_no_host_is_oversubscribed_early_or_beyond_its_limit(by_node):
    rng = random.Random(4)
    for _ in range(200):
        known = {name: {"slots": rng.randint(1, 3)} for name in "abc"}
        for host in known.values():
            host["max_slots"] = host["slots"] + rng.randint(0, 4)
        used = Counter()
        while used.total() < sum(host["max_slots"] for host in known.values()):
            place_ranks(known, 1, used, by_node)  # each rank is a program
            over = [used[name] - host["slots"] for name, host in known.items()]
            assert max(over) <= 0 or min(over) >= 0
        assert used == {name: host["max_slots"] for name, host in known.items()}
        with pytest.raises(Refusal, match="room for 0 of 1 ranks"):
            place_ranks(known, 1, used, by_node)


def test_bindings():
    cores = [[0, 4], [1, 5], [2, 6], [3, 7]]
    for binding, expected in {
        "core": [[0, 4], [1, 5], [2, 6], [3, 7], [0, 4]],
        "core:2": [[0, 1, 4, 5], [2, 3, 6, 7], [0, 1, 4, 5]],
        "hwthread": [[0], [4], [1]],
        "user:3,0+2,4-6": [[3], [0, 2], [4, 5, 6], []],
    }.items():
        taken = 0
        for cpus in expected:
            got, taken = processors_for(binding, cores, taken)
            assert got == cpus, binding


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
