"""Handles, their integers, info objects, attributes and error codes."""

import copy
import ctypes
import gc
import pickle
import threading

import pytest

from mpiaio import MPI
from mpiaio._binding import HandleTable


def error_class(call, *args):
    with pytest.raises(MPI.Exception) as caught:
        call(*args)
    return caught.value.error_class


def created_objects():
    world = MPI.COMM_WORLD
    return [
        world.Dup(),
        world.Create_cart([1]),
        world.group,
        MPI.Info.Create({"a": "b"}),
        MPI.Session.Init(),
        MPI.INT.Dup(),
        MPI.Op.Create(lambda *_: None),
        MPI.Comm.Create_errhandler(print),
    ]


@pytest.mark.mpiaio(ranks=1)
def test_handles_share_their_object_and_convert_to_integers():
    for obj in created_objects():
        cls = type(obj)
        assert obj
        assert cls(obj) == obj != cls()
        assert cls.fromint(obj.toint()) == cls.f2py(obj.py2f()) == cls.fromhandle(obj.handle) == obj
        with pytest.raises(TypeError):
            hash(obj)
        with pytest.raises(TypeError, match="expected MPI"):
            cls("text")
        with obj as entered:
            assert entered is obj
        assert obj == cls()
        obj.free()


@pytest.mark.mpiaio(ranks=1)
def test_an_integer_keeps_its_object_until_that_is_freed():
    integer = MPI.COMM_WORLD.Create_cart([1]).py2f()
    gc.collect()
    cart = MPI.Comm.f2py(integer)
    assert type(cart) is MPI.Cartcomm
    assert cart.dims == [1]
    cart.Free()
    assert error_class(MPI.Comm.f2py, integer) == MPI.ERR_COMM


def c_handle(obj):
    """What an extension that was compiled against mpi4py reads."""
    return ctypes.c_int.from_address(id(obj) + object.__basicsize__).value


@pytest.mark.mpiaio(ranks=1)
def test_the_c_handle_is_in_the_object_from_its_creation_to_its_end():
    for obj in (*created_objects(), MPI.Win.Allocate(8)):
        cls, handle = type(obj), c_handle(obj)
        null = c_handle(cls())
        assert handle >> 26 & 0x3F == 0x20 | null >> 26  # allocated, and of the kind of its null
        assert cls.f2py(handle) == cls.fromhandle(handle % 2**32) == obj
        assert c_handle(cls(obj)) == obj.py2f() == handle
        obj.free()
        assert c_handle(obj) == obj.py2f() == null
    assert error_class(MPI.Comm.f2py, 2**32 + MPI.COMM_WORLD.handle) == MPI.ERR_COMM


def test_a_handle_is_reused_once_no_python_object_has_it():
    gc.collect()  # or the garbage of earlier tests could give its handles back in between
    info = MPI.Info.Create()
    alias, handle = MPI.Info(info), info.py2f()
    info.Free()
    assert error_class(MPI.Info.f2py, handle) == MPI.ERR_INFO
    other = MPI.Info.Create()
    assert c_handle(other) != handle == c_handle(alias)
    del alias
    assert {c_handle(MPI.Info.Create()) for _ in range(100)} == {handle}  # dropped, never freed


def test_threads_get_distinct_handles():
    made = []

    def make():
        for _ in range(2000):
            MPI.Info.Create()
            made.append(MPI.Info.Create())

    threads = [threading.Thread(target=make) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(made) == 8000
    assert all(MPI.Info.f2py(c_handle(info)) == info for info in made)


def test_a_table_sweeps_only_spent_entries():
    table = HandleTable(MPI.ERR_REQUEST, is_spent=lambda identity: not identity)
    live = ["pending"]
    integer = table.pin(live)
    spent = {table.pin([]) for _ in range(2000)}
    assert table.state_of(integer) is live
    assert len(spent) < 500


@pytest.mark.mpiaio(ranks=2)
def test_constants_survive_free_and_travel_by_name():
    constants = [MPI.COMM_WORLD, MPI.GROUP_EMPTY, MPI.INFO_ENV, MPI.ERRORS_RETURN, MPI.SUM, MPI.INT]
    for constant in constants:
        constant.free()
        assert constant
        assert copy.deepcopy(constant) is MPI.COMM_WORLD.bcast(constant) is constant
        assert len(set(MPI.COMM_WORLD.allgather(constant.handle))) == 1
    assert error_class(MPI.COMM_WORLD.Free) == MPI.ERR_COMM
    with pytest.raises(ValueError, match="cannot pickle"):
        pickle.dumps(MPI.COMM_WORLD.Dup())


def test_info_is_a_mapping_of_text():
    info = MPI.Info.Create([("b", "1")])
    info.update({"a": "x" * 100_000}, c="3")
    assert info.keys() == ["b", "a", "c"]
    assert [info.Get_nthkey(n) for n in range(info.Get_nkeys())] == list(info)
    assert pickle.loads(pickle.dumps(info)).items() == info.items()
    twin = info.Dup()
    del twin["a"]
    assert "a" in info
    assert twin.Get("a") is None
    assert error_class(twin.Delete, "a") == MPI.ERR_INFO_NOKEY
    assert error_class(twin.Set, "", "empty") == MPI.ERR_INFO_KEY
    with pytest.raises(TypeError, match="must be a string"):
        twin.update({"good": "1", "bad": 2})
    assert "good" not in twin
    assert error_class(MPI.INFO_NULL.Set, "a", "b") == MPI.ERR_INFO
    assert not MPI.INFO_NULL.items()


@pytest.mark.mpiaio(ranks=1)
def test_attribute_callbacks_run_on_dup_replacement_and_free():
    for original in (MPI.COMM_WORLD.Dup(), MPI.INT.Dup()):
        cls, deleted = type(original), []

        def note(obj, keyval, value, deleted=deleted):
            assert obj
            deleted.append(value)

        doubled = cls.Create_keyval(lambda obj, keyval, value: 2 * value, note)
        shared = cls.Create_keyval(True, note)
        private = cls.Create_keyval(lambda *_: NotImplemented)
        original.Set_attr(doubled, 1)
        original.Set_attr(doubled, 2)
        original.Set_attr(shared, "same")
        original.Set_attr(private, "mine")
        assert cls.Free_keyval(doubled) == MPI.KEYVAL_INVALID
        duplicate = original.Dup()
        assert [duplicate.Get_attr(k) for k in (doubled, shared, private)] == [4, "same", None]
        duplicate.Free()
        assert deleted == [1, "same", 4]
        assert error_class(original.Set_attr, doubled, 0) == MPI.ERR_KEYVAL


@pytest.mark.mpiaio(ranks=1)
def test_bad_keys_and_failing_callbacks_raise():
    comm = MPI.COMM_WORLD.Dup()
    assert comm.Get_attr(MPI.TAG_UB) == 2**31 - 1
    assert error_class(comm.Set_attr, MPI.TAG_UB, 5) == MPI.ERR_KEYVAL
    assert error_class(comm.Get_attr, MPI.Datatype.Create_keyval()) == MPI.ERR_KEYVAL
    deleted = []
    comm.Set_attr(MPI.Comm.Create_keyval(True, lambda *call: deleted.append(call[2])), "copied")
    comm.Set_attr(MPI.Comm.Create_keyval(lambda *_: 1 / 0), None)
    with pytest.raises(MPI.Exception, match="ZeroDivisionError"):
        comm.Dup()
    assert deleted == ["copied"]


def test_an_exception_pickles_with_its_detail():
    error = pickle.loads(pickle.dumps(MPI.Exception(MPI.ERR_RANK, "rank 7")))
    assert type(error) is MPI.Exception
    assert error == MPI.ERR_RANK
    assert str(error) == "invalid rank: rank 7"


def test_added_error_codes():
    errorclass = MPI.Add_error_class()
    code = MPI.Add_error_code(errorclass)
    MPI.Add_error_string(code, "the mesh is tangled")
    assert MPI.COMM_WORLD.Get_attr(MPI.LASTUSEDCODE) == errorclass > MPI.ERR_LASTCODE
    assert MPI.Exception(code).error_class == errorclass
    assert str(MPI.Exception(code)) == "the mesh is tangled"
    assert error_class(MPI.Remove_error_class, errorclass) == MPI.ERR_ARG
    assert error_class(MPI.Add_error_string, MPI.ERR_RANK, "mine") == MPI.ERR_ARG
    MPI.Remove_error_string(code)
    MPI.Remove_error_code(code)
    MPI.Remove_error_class(errorclass)
    assert error_class(MPI.Get_error_class, code) == MPI.ERR_ARG


def test_the_objects_of_a_subclass_go_through_its_own_new():
    class Labelled(MPI.Info):
        def __new__(cls, info=None):
            self = super().__new__(cls, info)
            self.label = "set"
            return self

    made = Labelled.Create({"a": "b"}).Dup()
    assert (type(made), made.label, made["a"]) == (Labelled, "set", "b")
    assert MPI.Info.f2py(c_handle(made)) == made


def test_a_handle_in_a_cycle_is_collected_and_leads_nowhere():
    def make():
        op = MPI.Op.Create(lambda *_: op)
        return c_handle(op)

    handle = make()
    gc.collect()
    assert error_class(MPI.Op.f2py, handle) == MPI.ERR_OP
