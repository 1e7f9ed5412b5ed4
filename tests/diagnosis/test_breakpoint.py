"""pdb on any rank."""

import time

import pytest

PROGRAM = """\
from mpiaio import MPI
comm = MPI.COMM_WORLD
secret = 100 + comm.rank
"""


def test_rank_takes_commands_after_rank_zero_has_gone(start_job):
    text = PROGRAM + "if comm.rank == 1:\n    breakpoint()\n    comm.send(secret, 2)\n"
    text += "if comm.rank == 2:\n    print('got', comm.recv(source=1))\n"
    job = start_job(text, 3, env={"MPIAIO_DEADLOCK_SECONDS": "0.5"})
    assert "script0.py(" in job.line()
    time.sleep(1.3)  # no deadlock
    result = job.finish("p secret * 2\nsecret = 7\nc\n").check()
    assert "[rank 1] (Pdb) " in result.stdout
    assert "202" in result.stdout and "got 7" in result.stdout


def test_ranks_take_turns_and_leave_the_rest_of_the_input(launch):
    text = PROGRAM + "breakpoint()\ncomm.Barrier()\nif comm.rank == 0:\n    print(input())\n"
    result = launch(text, input="p -secret\nc\np -secret\nc\nfor the program\n").check()
    assert all(words in result.stdout for words in ("-100", "-101", "for the program"))


def test_end_of_input_quits_and_the_variable_is_heeded(launch):
    text = PROGRAM + "breakpoint()\nprint('went on')\n"
    result = launch(text, 1)
    assert result.status == 1 and "went on\n" not in result.stdout
    assert launch(text, 1, env={"PYTHONBREAKPOINT": "0"}).check().stdout == "went on\n"


@pytest.mark.parametrize("first", ["", "from pdb import post_mortem, set_trace\n"])
def test_the_functions_of_pdb_work_too(launch, first):
    text = """if comm.rank == 1:
    from pdb import post_mortem, set_trace
    set_trace()
    try:
        (lambda divisor: 1 / divisor)(0)
    except ZeroDivisionError:
        post_mortem()
"""
    result = launch(first + PROGRAM + text, input="p secret\nc\np divisor - 55\nc\n").check()
    assert "101" in result.stdout and "-55" in result.stdout
    assert result.stdout.count("[rank 1] (Pdb) ") == 4


def test_a_silenced_rank_can_stop_again_and_interact(launch):
    text = """import io, sys
def again():
    breakpoint()
    return 0
if comm.rank == 1:
    sys.stdout = io.StringIO()
    breakpoint()
"""
    assert "102" in launch(PROGRAM + text, input="debug again()\nc\np secret + 1\nc\nc\n").stdout
    result = launch(PROGRAM + text, input="interact\nprint(-secret, file=sys.stderr)\n")
    assert "-101" in result.stderr
