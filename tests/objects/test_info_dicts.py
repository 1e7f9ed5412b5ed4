"""A dict in place of an Info."""

import inspect
import re
import stat
from pathlib import Path

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.manual import catalog
from mpiaio.manual.entries import entry

world = MPI.COMM_WORLD


def test_no_parameter_is_typed_to_take_only_an_info():
    annotations = {
        name: parameter.annotation
        for name, item in catalog.items().items()
        if inspect.isroutine(item) and not name.startswith("Info.")
        for parameter in entry(name).parameters
        if parameter.name == "info"
    }
    assert len(annotations) > 60
    assert not [name for name, text in annotations.items() if re.search(r"\bInfo\b", text)]


@pytest.mark.mpiaio(ranks=2)
def test_values_become_the_text_that_hints_read(tmp_path):
    values = [5, 0.5, True, False, Path("a/b"), b"x", "y", 1e6, np.int8(3), np.float32(2), np.True_]
    comm = world.Dup({str(index): value for index, value in enumerate(values)})
    assert " ".join(comm.info.values()) == "5 0.5 true false a/b x y 1000000 3 2 true"
    comm.Set_info({"more": 1})
    assert comm.Get_info()["more"] == "1"
    for bad in {"key": None}, {"key": [1]}, {1: "value"}, [("key", "value")]:
        with pytest.raises(TypeError):
            comm.Set_info(bad)

    path, mode = tmp_path / "file", MPI.MODE_RDWR | MPI.MODE_CREATE
    with MPI.File.Open(world, path, mode, {"file_perm": 0o640, "cb_nodes": 1}) as file:
        file.Set_view(info={"cb_buffer_size": 2**20})
        assert (file.info["cb_nodes"], file.info["cb_buffer_size"]) == ("1", "1048576")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    with raises_class(MPI.ERR_INFO_VALUE, "octal"):
        MPI.File.Open(world, path, mode, {"file_perm": 640})

    with MPI.Win.Allocate_shared(8, 1, {"alloc_shared_noncontig": True}, world) as win:
        assert win.Shared_query(1)[0].address - win.Shared_query(0)[0].address > 8
    assert MPI.Alloc_mem(8, {"mpi_minimum_memory_alignment": 4096}).address % 4096 == 0
    with raises_class(MPI.ERR_NAME):
        MPI.Lookup_name("nobody", {"timeout": 0.01})
    found = {}
    part = world.Split_type(MPI.COMM_TYPE_HW_UNGUIDED, info=found)
    assert list(found) == (["mpi_hw_resource_type"] if part else [])
    world.Barrier_init({"any": 1}).Free()


def test_spawn_multiple_takes_one_dict_or_one_for_each(launch, tmp_path):
    program = """
        from pathlib import Path
        from mpiaio import MPI

        if parent := MPI.Comm.Get_parent():
            parent.gather(Path.cwd().name)
            parent.Disconnect()
        else:
            a, b = {"wdir": Path("a"), "timeout": 50}, MPI.Info.Create({"wdir": "b"})
            for info in a, [a, b]:
                children = MPI.COMM_SELF.Spawn_multiple([__file__] * 2, info=info)
                print(*children.gather(None, MPI.ROOT))
                children.Disconnect()
    """
    for name in "ab":
        (tmp_path / name).mkdir()
    assert launch(program, 1).check().lines == ["a a", "a b"]


def test_calls_that_use_no_hint_still_check_their_info():
    comm, data = MPI.COMM_SELF, bytearray(2)
    for call, *arguments in (
        (comm.Barrier_init,),
        (comm.Psend_init, data, 1, MPI.PROC_NULL, 0),
        (comm.Precv_init, data, 1, MPI.PROC_NULL, 0),
    ):
        call(*arguments, {"unknown": 1}).Free()
        with pytest.raises(TypeError, match="Info or a dict"):
            call(*arguments, 5)
