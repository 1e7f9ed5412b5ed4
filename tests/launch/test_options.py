"""The options that people bring from MPICH and Open MPI, and what each program and rank gets."""

import getpass
import os
import re
import shlex
from pathlib import Path

import pytest
from launching import LAUNCHER

from mpiaiod.launch import options as table
from mpiaiod.launch import refused_options
from mpiaiod.launch.command_line import parse
from mpiaiod.wire import Refusal

OURS = [
    name
    for option in (*table.OF_A_PROGRAM, *table.PASSED_ON, *table.OF_THE_LAUNCH)
    for name in option.names.split()
]
REFUSED = " ".join(refused_options._ADVICE).split()


def parsed(line):
    fields = vars(parse(shlex.split(line)))
    return fields | {"programs": list(map(vars, fields["programs"]))}


@pytest.fixture
def show(start, script):
    """Launch a command line in which SHOW prints some shell words. Gives them in rank order."""

    def show(line, words, *first, **more):
        path = script(f'#!/bin/sh\necho "$PMI_RANK" {words}\n', "show")
        path.chmod(0o755)
        arguments = [str(path) if word == "SHOW" else word for word in shlex.split(line)]
        lines = start(*LAUNCHER, *first, *arguments, **more).finish().check().lines
        return [line.partition(" ")[2] for line in lines]

    return show


def test_other_names_mean_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("h").write_text("a:2")
    for ours, *others in [
        ("-n 2", "-np 2", "--np=2", "--n 2", "-c 2", "-n2"),
        ("--hostfile h", "-hostfile h", "-machinefile h", "--machinefile=h", "-f h"),
        ("--hosts a:2,b", "-host a:2,b", "-H a,a,b", "-hosts a -hosts b,A"),
        ("--ppn 2", "-ppn 2", "-perhost 2"),
        ("--map-by ppr:1:node", "-N 1", "-npernode 1", "--pernode"),
        ("--map-by node", "-bynode", "-map-by node:OVERSUBSCRIBE"),
        ("--bind-to core", "--bind-to-core", "-bind-to core:overload-allowed"),
        ("--tag-output", "-l", "-prepend-rank", "--output tag"),
        ("-x A=1", "-xA=1", "--set-env A=1"),
        ("-genv MPIAIO_INTERFACE ib0", "-genv MPIAIO_INTERFACE=ib0", "-iface ib0"),
        ("--on-failure continue", "--with-ft ulfm", "-disable-auto-cleanup"),
        ("--universe-size 3", "-usize 3"),
        ("--rsh x", "-launcher-exec x"),
        ("--wdir d", "-wd d"),
    ]:
        assert parsed(f"{ours} app") != parsed("app")
        for other in others:
            assert parsed(f"{other} app") == parsed(f"{ours} app"), other
    assert parsed("--oversubscribe -allow-run-as-root --map-by :OVERSUBSCRIBE a") == parsed("a")


def test_options_after_the_program_are_its_own():
    words = ["app", *OURS, "--mca", "-m", "--"]
    assert parse(words).programs[0].command == words
    assert parse(["-env", "A", "-n", "app"]).programs[0].own_exports == {"A": "-n"}


def test_each_name_has_one_meaning_and_the_manual_has_ours():
    names = [name.lstrip("-") for name in OURS] + REFUSED
    assert len(set(names)) == len(names)
    manual = (Path(__file__).parents[2] / "docs/launching.md").read_text()
    assert [name for name in OURS if not re.search(f"`{name}[ `]", manual)] == []


def test_other_options_are_refused_as_typed():
    for typed in (dashes + name for name in REFUSED for dashes in ("-", "--")):
        for line in (f"{typed} 1 app", f"{typed}=1 app", f"app : {typed} app"):
            with pytest.raises(Refusal, match=f"^{typed} is not supported: .+"):
                parsed(line)
    for line, cause in {
        "-mpackage app": "-mpackage is not an option",
        "-nosuch app": "-nosuch is not an option",
        "--host": "--host needs a value",
        "-hostfile -n 2 app": "-hostfile needs a value",
        "-genv A": "-genv needs a value",
        "-l=1 app": "-l takes no value",
        "-map-by socket app": "-map-by: mapping by 'socket' is not supported: use slot",
        "--map-by ppr:2:numa app": "--map-by: mapping by 'ppr:2:numa' is not supported",
        "--map-by slot:PE=4 app": "or --bind-to core:4",
        "--map-by node:NOLOCAL app": "'nolocal' is not supported",
        "-bind-to numa app": "-bind-to: the binding 'numa' is not supported",
        "-launcher fork app": "-launcher: 'fork' is not ssh",
        "--output xml app": "--output: 'xml' is not tag",
        "-H a:0 app": "-H: no host of 'a:0' has a slot",
        "-H 'a port=2' app": "port= needs a host file",
        "--app file app": "the command line can name none",
        "app : --app file": "the only source of programs",
    }.items():
        with pytest.raises(Refusal, match=re.escape(cause)):
            parsed(line)


def test_app_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\ufeff# it's a list\r\n-n 2 a 'b #c' d#e # it's one\r\n\r\n// x\r\n-x A=1 f : g\r\n"
    Path("apps").write_bytes(text.encode())
    assert parsed("-configfile apps -l") == parsed("-l -n 2 a 'b #c' d#e : -x A=1 f : g")
    for text, cause in {"a\nb 'c": "line 2: no closing quotation", "# x": "no program"}.items():
        Path("apps").write_text(text)
        with pytest.raises(Refusal, match=cause):
            parsed("--app apps")


def test_help_and_version(start):
    assert set(OURS) <= set(re.split(r"[,\s]+", start(*LAUNCHER, "-h").finish().check().stdout))
    assert re.fullmatch(r"mpiaio-launch \d.*\n", start(*LAUNCHER, "-V").finish().check().stdout)


def test_each_program_has_its_own_variables_and_directory(show, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    line = """-x X=1 -env E 1 -wdir a SHOW : -x X=2 -x Y=2 --wdir b -genv G 3 SHOW
        : -envlist KEPT SHOW : -envnone -x 'K*' --path . -wdir a show"""
    words = "$X/$Y/$E/$G/$KEPT/$OTHER $(pwd -P)"
    assert show(line, words, env={"KEPT": "k", "OTHER": "o"}) == [
        f"1//1/3/k/o {tmp_path}/a",
        f"2/2//3/k/o {tmp_path}/b",
        f"1///3/k/ {tmp_path}",
        f"1///3/k/ {tmp_path}/a",
    ]


def test_genvall_leaves_a_host_its_own_variables(show, rsh):
    env = {"WHERE": "here", "OTHER": "o", "CUDA_VISIBLE_DEVICES": "3"}
    words = "$WHERE/$OTHER/$CUDA_VISIBLE_DEVICES"
    assert show("-genvall -H a,localhost SHOW", words, *rsh, env=env) == ["a/o/", "here/o/3"]


def test_placement_and_local_ranks(show, rsh, tmp_path):
    (tmp_path / "h").write_text("down slots=0\na slots=2 user=me port=22\nb slots=1 max_slots=1")
    (tmp_path / "own").write_text(f"localhost:2 user={getpass.getuser()} port=22")
    for line, expected in {
        "-f h -n 5 SHOW": "me@a22:0/4 me@a22:1/4 b:0/1 me@a22:2/4 me@a22:3/4",
        "-f h --map-by node SHOW": "me@a22:0/2 b:0/1 me@a22:1/2",
        "-f h -H a SHOW": "me@a22:0/1",
        "-H a:3,b:3 -bynode SHOW : -n 2 SHOW : -H c SHOW": "a:0/2 b:0/1 a:1/2 c:0/1",
        "-f own SHOW": ":0/2 :1/2",
    }.items():
        words = "$WHERE$PORT:$MPI_LOCALRANKID/$MPI_LOCALNRANKS"
        assert show(line, words, *rsh) == expected.split(), line


def test_impossible_launches_are_explained(start):
    for line, status, cause in [
        ("-N 2 -n 3 true", 2, "room for 2 of 3 ranks"),
        ("-N 1 --map-by node:PE=2 --bind-to none true", 2, "PE=2 does not go with"),
        ("--bind-to user:9999 true", 126, "processor 9999, which it cannot use"),
        ("true : -wdir nowhere true", 127, "no directory"),
    ]:
        result = start(*LAUNCHER, *line.split()).finish()
        assert result.status == status and cause in result.stderr, line


def test_host_file_binds_ranks(show, tmp_path):
    cpus = sorted(os.sched_getaffinity(0))
    (tmp_path / "h").write_text(f"localhost:2 binding=user:{cpus[-1]},{cpus[0]}")
    words = "$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)"
    assert show("-f h SHOW", words) == [str(cpus[-1]), str(cpus[0])]


def test_an_outer_launchers_places_do_not_reach_the_ranks(start):
    stale = ["OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE", "PMIX_RANK", "LOCAL_RANK"]
    stale += ["SLURM_LOCALID", "SLURM_PROCID", "SLURM_NTASKS", "PALS_LOCAL_RANKID"]
    env = dict.fromkeys([*stale, "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "SLURM_JOB_NAME"], "7")
    lines = start(*LAUNCHER, "-x", "LOCAL_WORLD_SIZE=5", "env", env=env).finish().check().lines
    assert [line for line in lines if line.partition("=")[0] in [*env, "LOCAL_WORLD_SIZE"]] == [
        "LOCAL_WORLD_SIZE=5",
        "MPI_LOCALNRANKS=1",
        "MPI_LOCALRANKID=0",
        "SLURM_JOB_NAME=7",
    ]
