"""SIGTERM gives the ranks time to write a checkpoint."""

import os
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from launching import CHECKPOINT, LAUNCHER, descendants, is_alive, signal_each, state_of, wait_until

from mpiaiod.server.local_job import LocalRank
from mpiaiod.server.sigterm_observer import SigtermObserver

SLOW = "time.sleep(1.5)"  # longer than the ranks of a failed job are given


def checkpointing(before="pass", after=SLOW):
    return CHECKPOINT.format(before=before, after=after)


def once_ready(job, ranks):
    assert [job.line() for _ in range(ranks)] == ["ready"] * ranks
    return job


@pytest.mark.parametrize("targets", ["launcher", "daemon", "both", "all", "all, ranks first"])
def test_each_rank_gets_one_signal_and_the_job_ends_well(start_job, runtime_dir, targets):
    job = once_ready(start_job(checkpointing()), 2)
    family = descendants(job.pid)
    pids = {
        "launcher": [job.pid] * 2,
        "daemon": family[1:2],
        "both": family[:2],
        "all": family,
        "all, ranks first": family[::-1],
    }
    signal_each(pids[targets], signal.SIGTERM)
    result = job.finish().check()
    assert (result.lines, result.stderr) == (["saved after 1 signal"] * 2, "")
    assert not list(runtime_dir.iterdir())


@pytest.mark.parametrize("ranks", [1, None], ids=["launched", "plain"])
def test_spawned_jobs_get_the_time_too(start_job, script, ranks):
    child = script(checkpointing())
    text = checkpointing(f"world.Spawn(sys.executable, [{str(child)!r}], 2)", after="pass")
    job = once_ready(start_job(text, ranks), 3)
    if ranks:
        job.signal(signal.SIGTERM)
    else:  # its daemon and singleton launcher are not its descendants
        variable = f"MPIAIO_RUNTIME_DIR={os.environ['MPIAIO_RUNTIME_DIR']}"
        signal_each(processes_with(variable), signal.SIGTERM)
    assert job.finish().check().lines == ["saved after 1 signal"] * 3


def processes_with(variable):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/environ", "rb") as environment:
                if variable.encode() in environment.read().split(b"\0"):
                    found.append(int(name))
        except OSError:
            continue
    return found


def test_ranks_that_outstay_the_grace_time_are_killed_and_named(start_job):
    text = checkpointing(after="time.sleep(600)")
    job = once_ready(start_job(text, options=["--grace", "0.5"]), 2)
    family = descendants(job.pid)
    job.signal(signal.SIGTERM)
    result = job.finish(timeout=20)
    assert result.status == 143
    assert "killed ranks 0-1: still running 0.5 s after SIGTERM" in result.stderr
    wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("everyone", [False, True])
def test_rank_without_a_handler_does_not_cut_a_checkpoint_short(start_job, everyone):
    text = f"""
        import signal, time
        from mpiaio import MPI
        if MPI.COMM_WORLD.rank == 0:
            signal.signal(signal.SIGTERM, lambda *_: ({SLOW}, print("saved"), exit()))
        print("ready")
        time.sleep(600)
    """
    job = once_ready(start_job(text), 2)
    signal_each(descendants(job.pid)[::-1] if everyone else [job.pid], signal.SIGTERM)
    result = job.finish()
    assert (result.status, result.lines) == (143, ["saved"])
    assert "rank 1 on" in result.stderr and "killed by SIGTERM" in result.stderr


@pytest.mark.parametrize("code", [-signal.SIGTERM, 128 + signal.SIGTERM])
def test_end_by_sigterm_is_reported_only_once_the_signal_has_had_time_to_spread(code):
    local_job = Mock(ending=False)
    local_job.launcher.daemon.place.directory = ""
    LocalRank(local_job, 0, 0, Mock()).exited(code)
    assert not local_job.report_exit.called
    _, report = local_job.launcher.daemon.reactor.call_later.call_args.args
    report()
    assert local_job.report_exit.called


def test_observer_need_not_have_run_since_its_signal():
    observer = SigtermObserver(Mock())
    os.kill(observer.pid, signal.SIGTERM)
    assert observer.saw_sigterm()
    observer.close()


def test_failed_checkpoint_gives_its_status(start_job):
    job = once_ready(start_job(checkpointing(after="sys.exit(3 * world.rank)")), 2)
    job.signal(signal.SIGTERM)
    assert job.finish().status == 3


def test_rank_outlives_a_shell_that_dies_of_the_signal(start, script):
    wrapper = f"{sys.executable} {script(checkpointing())}; true"
    job = once_ready(start(*LAUNCHER, "-n", 2, "sh", "-c", wrapper), 2)
    job.signal(signal.SIGTERM)
    result = job.finish()
    assert (result.status, result.lines) == (143, ["saved after 1 signal"] * 2)


def test_earlier_signal_to_other_processes_does_not_stand_for_this_one(start_job):
    job = once_ready(start_job(checkpointing(after="pass")), 2)
    family = descendants(job.pid)
    [observer] = [pid for pid in family if Path(f"/proc/{pid}/comm").read_text() == "sh\n"]
    os.kill(observer, signal.SIGTERM)
    wait_until(lambda: state_of(observer) is None)
    wait_until(lambda: len(descendants(job.pid)) == len(family), timeout=30)  # it has a successor
    job.signal(signal.SIGTERM)
    assert job.finish().check().lines == ["saved after 1 signal"] * 2


def test_stalled_reader_does_not_hold_the_launcher_past_the_grace_time(start, tmp_path):
    reader, writer = os.pipe()
    flood = "trap exit TERM; head -c 200000 /dev/zero; touch flooded; while :; do sleep 1; done"
    job = start(*LAUNCHER, "--grace", 0.5, "sh", "-c", flood, stdout=writer)
    wait_until((tmp_path / "flooded").exists, timeout=30)
    job.signal(signal.SIGTERM)
    assert job.finish(timeout=20).status == 143
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "soon"])
def test_bad_grace_time_is_refused(start, value):
    result = start(*LAUNCHER, f"--grace={value}", "true").finish()
    assert result.status == 2 and f"{value!r} is not a number of seconds" in result.stderr
