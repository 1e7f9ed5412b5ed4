"""The allocations of batch systems. PBS, LSF and SGE are stand-ins, written from their manuals."""

import os
import sys

import pytest
from launching import BIN, LAUNCHER

from mpiaiod.launch.batch_systems import find_allocation
from mpiaiod.launch.slurm import parse_gres
from mpiaiod.wire import Refusal

HOME = os.uname().nodename.partition(".")[0] + ".cluster.invalid"
NODEFILE = f"{HOME}\nb.invalid\nb.invalid\n"
FILES = {
    "PBS_NODEFILE": NODEFILE,
    "LSB_DJOB_HOSTFILE": NODEFILE,
    "PE_HOSTFILE": f"{HOME} 1 q@a UNDEFINED\nb.invalid 1 q@b 0,0:0,1\nb.invalid 1 r@b <NULL>\n",
}
LISTS = {"LSB_MCPU_HOSTS": f"{HOME} 1 b.invalid 2 ", "LSB_HOSTS": NODEFILE.replace("\n", " ")}

LOGIN = 'exec env -i PATH=/usr/bin:/bin VIA="$via $1" sh -c "$2"'
STAND_INS = {
    "ssh": f"via=ssh; shift $(($# - 2)); {LOGIN}",
    "pbs_attach": '[ "$1 $2" = "-j 7.server" ] || exit 2; shift 2; VIA="$VIA attached" exec "$@"',
    "blaunch": 'VIA="blaunch $1" exec sh -c "$2"',
    "qrsh": '[ "$1 $2" = "-inherit -V" ] || exit 2; VIA="qrsh $3" exec sh -c "$4"',
}
REPORT = """
    import os
    from mpiaio import MPI
    from mpiaio.runtime.process import job
    assert job().launcher_route is None
    facts = [os.getenv(name, "-") for name in ("VIA", "LOADED", "CUDA_VISIBLE_DEVICES")]
    own = " ".join(facts if "ssh" in facts[0] else facts[:2])  # the others' tasks inherit ours
    for line in MPI.COMM_WORLD.gather(own) or ():
        print(line)
"""


@pytest.fixture
def allocation(tmp_path):
    """The environment of a job, given the variable for its hosts and the installed programs."""

    def allocation(variable, *programs):
        (folder := tmp_path / "bin").mkdir(exist_ok=True)
        for name in ("ssh", *programs):
            (folder / name).write_text(f"#!/bin/sh\n{STAND_INS[name]}\n")
            (folder / name).chmod(0o755)
        (tmp_path / "nodes").write_text(FILES.get(variable, ""))
        return {
            variable: LISTS.get(variable, str(tmp_path / "nodes")),
            "PATH": f"{folder}:{BIN}:/usr/bin:/bin",
            "PBS_JOBID": "7.server",
            "SSH_CONNECTION": "127.0.0.9 1 127.0.0.8 22",  # of the login that submitted the job
            "LOADED": "module",
            "CUDA_VISIBLE_DEVICES": "3",
        }

    return allocation


@pytest.mark.parametrize(
    ("variable", "programs", "options", "remote"),
    [
        ("PBS_NODEFILE", ["pbs_attach"], [], "ssh b.invalid attached module -"),
        ("PBS_NODEFILE", [], [], "ssh b.invalid module -"),
        ("LSB_MCPU_HOSTS", ["blaunch"], [], "blaunch b.invalid module"),
        ("LSB_HOSTS", ["blaunch"], ["--rsh", "ssh"], "ssh b.invalid module -"),
        ("PE_HOSTFILE", ["qrsh"], [], "qrsh b.invalid module"),
        ("PE_HOSTFILE", ["qrsh"], ["--hosts", "localhost,b:2"], "qrsh b.invalid module"),
        ("PE_HOSTFILE", ["qrsh"], ["-launcher", "ssh"], "ssh b.invalid module -"),
    ],
)
def test_job_fills_the_allocation(start, script, allocation, variable, programs, options, remote):
    job = start(*LAUNCHER, *options, script(REPORT), env=allocation(variable, *programs))
    assert job.finish().check().stdout.splitlines() == ["- module", remote, remote]


def test_plain_python_has_the_allocation_and_a_rank_does_not(start, script, allocation):
    env = allocation("LSB_MCPU_HOSTS", "blaunch")
    pool = script("""
        import os
        from mpiaio.futures import Pool
        with Pool() as pool:
            print(pool.size, pool.submit(os.getenv, "VIA").result())
    """)
    assert start(sys.executable, pool, env=env).finish().check().lines == ["2 blaunch b.invalid"]
    nested = start(*LAUNCHER, "-n", 1, *LAUNCHER, "printenv", "PMI_SIZE", env=env)
    assert nested.finish().check().lines == ["1"]


def test_every_source_reads_alike_however_it_was_saved(tmp_path):
    expected = [(HOME, 1), ("b.invalid", 2)]
    for variable, text in FILES.items():
        for variant in (text, "\ufeff" + text.replace("\n", " \r\n\r\n"), text.strip()):
            (tmp_path / "nodes").write_bytes(variant.encode())
            slots = find_allocation({variable: str(tmp_path / "nodes")}).slots()
            assert list(slots.items()) == expected
    for variable, text in LISTS.items():
        assert list(find_allocation({variable: text}).slots().items()) == expected
    assert find_allocation({"PBS_NODEFILE": "", "SLURM_JOB_ID": "1"}) is None


def test_broken_allocation_is_named_and_can_be_done_without(start, rsh, tmp_path):
    (tmp_path / "nodes").write_text("a 1 q\nb many q\n")
    for variable, value, cause in [
        ("PE_HOSTFILE", str(tmp_path / "nodes"), "line 2: the slot count"),
        ("PBS_NODEFILE", os.devnull, "names no host"),
        ("LSB_MCPU_HOSTS", "a 1 b", "not pairs"),
        ("LSB_HOSTS", "-oProxyCommand=x", "not a host name"),
    ]:
        with pytest.raises(Refusal, match=f"^{variable}: .*{cause}"):
            find_allocation({variable: value}).slots()
    env = {"PBS_NODEFILE": "missing"}
    result = start(*LAUNCHER, "true", env=env).finish()
    assert result.status == 1 and "PBS_NODEFILE: cannot read" in result.stderr
    start(*LAUNCHER, *rsh, "--hosts", "localhost,b", "true", env=env).finish().check()


def test_slurm_allocation():
    environment = {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": "n[09-10,3],r[1-2]x[5],login",
        "SLURM_TASKS_PER_NODE": "4(x3),2,1(x2)",
        "PBS_NODEFILE": "of a wrapper",
    }
    expected = {"n09": 4, "n10": 4, "n3": 4, "r1x5": 2, "r2x5": 1, "login": 1}
    assert find_allocation(environment).slots() == expected


def test_slurm_gres():
    text = "gpu:a100:2(IDX:0,2),gpu:3g.20gb:1(IDX:3),mps:50(IDX:0),disk(CNT:2K),nic:1(CNT:1),x:0"
    assert parse_gres(text) == {"gpu": 3, "mps": 50, "disk": 2048, "nic": 1}
    assert parse_gres("") == parse_gres("(null)") == {}
