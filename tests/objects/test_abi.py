"""The constants have MPICH's values, and what was pickled with other values keeps its meaning."""

import base64
import copy
import gzip
import json
import pickle
from pathlib import Path

import pytest
from stored_objects import large_message, meaning, objects

from mpiaio import MPI, constants


def stored(name):
    with gzip.open(Path(__file__).with_name("pickles-0.1.0.json.gz")) as file:
        return base64.b64decode(json.load(file)[name])


def assert_same_meanings(loaded):
    expected = objects()
    for obj in expected.values():
        if isinstance(obj, MPI.Exception):  # it has this mark if any test has set an error handler
            vars(obj).pop("handled", None)
    assert len(loaded) > 250
    for name, obj in loaded.items():
        assert meaning(obj) == meaning(expected[name]), name


@pytest.mark.parametrize("name", ["protocol 2", "protocol 5", "MPI.pickle"])
def test_old_pickles_keep_their_meaning(name):
    loaded = MPI.pickle.loads(stored(name))
    assert_same_meanings(loaded)
    assert_same_meanings(pickle.loads(pickle.dumps(loaded)))  # and are not converted twice


def test_an_old_message_with_a_large_array_keeps_its_meaning():
    (status, array), expected = MPI.pickle.loads(stored("message")), large_message()
    assert status == expected[0]
    assert (array == expected[1]).all()


def test_copies_keep_their_meaning():
    assert_same_meanings(copy.deepcopy(objects()))


def test_every_integer_constant_comes_from_the_table():
    for name, value in vars(MPI).items():
        if name.isupper() and type(value) is int and name not in ("VERSION", "SUBVERSION"):
            assert value == getattr(constants, name), name


def test_a_status_has_the_typerep_of_mpich():
    status = MPI.Status()
    status.source, status.tag, status.error, status.count = 1, 2, 3, 5 * 2**32 + 2**32 - 1
    assert status.py2f() == [-1, 10, 1, 2, 3]
    status.cancelled = True
    assert status.tomemory().tolist() == [-1, 11, 1, 2, 3]
    status.count = 2**63 - 1
    copied = MPI.Status.f2py(status.py2f())
    assert (copied.count, copied.cancelled) == (2**63 - 1, True)


def test_values_that_compiled_programs_hold():
    assert (MPI.ANY_SOURCE, MPI.PROC_NULL, MPI.ROOT, MPI.ANY_TAG) == (-2, -1, -3, -1)
    assert (MPI.ERR_TRUNCATE, MPI.ERR_REQUEST, MPI.ERR_PROC_FAILED) == (14, 19, 101)
    assert (MPI.TAG_UB, MPI.KEYVAL_INVALID) == (0x64400001, 0x24000000)
    assert [obj.py2f() for obj in (MPI.COMM_WORLD, MPI.DOUBLE, MPI.SUM, MPI.FILE_NULL)] == [
        0x44000000,
        0x4C00080B,
        0x58000003,
        0,
    ]
    assert MPI.DOUBLE_INT.py2f() == 0x8C000001 - 2**32


def test_each_predefined_handle_leads_to_its_constant():
    only_in_c = {"LB", "UB", "2INTEGER", "2REAL", "2DOUBLE_PRECISION"}
    for name, handle in constants.PREDEFINED_HANDLES.items():
        constant = MPI.Datatype.fromhandle(handle) if name in only_in_c else getattr(MPI, name)
        assert MPI._handleof(constant) == handle, name
        assert type(constant).fromhandle(handle) == constant, name
        if handle >> 24 == 0x4C:  # C macros read a built-in datatype's size from its handle
            assert handle >> 8 & 0xFF == constant.size, name
