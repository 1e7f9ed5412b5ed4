"""Opening, closing, sizes, hints, handles and error handlers."""

import errno
import os
import stat
import threading

import numpy as np
import pytest
from dynamic.other_jobs import descriptors
from mpi_checks import raises_class

from mpiaio import MPI

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE


@pytest.mark.mpiaio(ranks=3)
def test_modes(tmp_path):
    path = tmp_path / "data"
    with MPI.File.Open(comm, path, MPI.MODE_WRONLY | MPI.MODE_CREATE | MPI.MODE_EXCL) as file:
        file.Write_at(comm.rank, b"abc"[comm.rank : comm.rank + 1])
        with raises_class(MPI.ERR_ACCESS, str(path)):
            file.Read(bytearray(1))
    assert not file and file == MPI.FILE_NULL

    with MPI.File.Open(
        comm, os.fsencode(path), NEW | MPI.MODE_APPEND | MPI.MODE_UNIQUE_OPEN
    ) as file:
        assert (file.Get_position(), file.Get_position_shared()) == (3, 3)
        file.Write_ordered(str(comm.rank).encode())
    assert path.read_bytes() == b"abc012"

    with MPI.File.Open(comm, str(path)) as file:
        assert file.Get_amode() == MPI.MODE_RDONLY
        for write in (lambda: file.Write(b"x"), lambda: file.Set_size(0)):
            with raises_class(MPI.ERR_READ_ONLY, str(path)):
                write()

    with MPI.File.Open(comm, path, MPI.MODE_WRONLY | MPI.MODE_SEQUENTIAL) as file:
        for call in (lambda: file.Write_at(0, b"x"), lambda: file.Seek(0), file.Get_position):
            with raises_class(MPI.ERR_UNSUPPORTED_OPERATION):
                call()
        file.Write_ordered(b"-")
        file.Iset_view(MPI.DISPLACEMENT_CURRENT, MPI.SHORT)
        file.Write_ordered(b"xy")
        assert file.Get_view()[0] == 3
    assert path.read_bytes() == b"---xyxyxy"

    MPI.File.Open(comm, path, MPI.MODE_RDONLY | MPI.MODE_DELETE_ON_CLOSE).Close()
    assert not path.exists()


@pytest.mark.mpiaio(ranks=3)
def test_a_failed_open_fails_everywhere_and_leaves_nothing(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    MPI.File.Open(comm, old, NEW).Close()
    mine = tmp_path / f"rank{comm.rank}"
    mine.touch()
    last = comm.rank == comm.size - 1
    cases = [
        (new, MPI.MODE_RDONLY, MPI.ERR_NO_SUCH_FILE, str(new)),
        (new / "below", NEW, MPI.ERR_NO_SUCH_FILE, str(new)),
        (old, NEW | MPI.MODE_EXCL, MPI.ERR_FILE_EXISTS, str(old)),
        (tmp_path, MPI.MODE_RDONLY, MPI.ERR_BAD_FILE, str(tmp_path)),
        (old / "below", NEW, MPI.ERR_BAD_FILE, str(old)),
        (tmp_path / ("x" * 300), NEW, MPI.ERR_BAD_FILE, "too long"),
        ("", NEW, MPI.ERR_BAD_FILE, "''"),
        ("a\0b", NEW, MPI.ERR_BAD_FILE, "cannot name"),
        (new, MPI.MODE_CREATE, MPI.ERR_AMODE, "exactly one"),
        (new, MPI.MODE_RDONLY | MPI.MODE_RDWR, MPI.ERR_AMODE, "exactly one"),
        (new, MPI.MODE_RDONLY | MPI.MODE_CREATE, MPI.ERR_AMODE, "MODE_CREATE"),
        (new, NEW | MPI.MODE_SEQUENTIAL, MPI.ERR_AMODE, "MODE_SEQUENTIAL"),
        (new, 0 if last else NEW, MPI.ERR_AMODE, "mode 0"),
        (new, MPI.MODE_RDONLY if last else NEW, MPI.ERR_NOT_SAME, "access mode"),
        (mine, NEW, MPI.ERR_NOT_SAME, "another file"),
        (new / "x" if last else new, NEW | MPI.MODE_EXCL, MPI.ERR_BAD_FILE, str(new)),
    ]
    for path, amode, error_class, text in cases:
        with raises_class(error_class, text):
            MPI.File.Open(comm, path, amode)
    comm.Barrier()
    assert not new.exists() and old.exists()
    assert not [name for name in descriptors() if name.startswith(str(tmp_path))]
    with raises_class(MPI.ERR_NO_SUCH_FILE, str(new)):
        MPI.File.Delete(new)
    with raises_class(MPI.ERR_COMM):
        MPI.File.Open(MPI.COMM_NULL, old)


def test_a_forbidden_file(launch, tmp_path):
    (tmp_path / "secret").touch(0)
    script = """
        import os
        from mpiaio import MPI
        MPI.File.Open(MPI.COMM_SELF, os.devnull).Close()
        if os.geteuid() == 0:
            os.seteuid(65534)  # root may read anything
        try:
            MPI.File.Open(MPI.COMM_SELF, "secret")
        except MPI.Exception as error:
            print(error.Get_error_class() == MPI.ERR_ACCESS, "secret" in str(error))
    """
    assert launch(script, None).check().lines == ["True True"]


@pytest.mark.mpiaio(ranks=2)
async def test_relative_names_count_from_the_directory_at_the_call(tmp_path):
    os.chdir(tmp_path)
    opening = MPI.File.Iopen(comm, "near", NEW | MPI.MODE_DELETE_ON_CLOSE)
    os.chdir("/")
    async with await opening:
        assert (tmp_path / "near").exists()
    assert not (tmp_path / "near").exists()
    async with MPI.File.Iopen(MPI.COMM_SELF, tmp_path / str(comm.rank), NEW) as file:
        assert file.group_size == 1
    assert not file
    await MPI.File.Idelete(tmp_path / str(comm.rank))
    assert not (tmp_path / str(comm.rank)).exists()


@pytest.mark.mpiaio(ranks=2)
async def test_sizes_and_sync(tmp_path, monkeypatch):
    path = tmp_path / "data"
    synced = []
    fsync = os.fsync
    monkeypatch.setattr(
        os,
        "fsync",
        lambda fd: synced.append((os.fstat(fd).st_size, threading.get_ident(), fsync(fd))),
    )
    with MPI.File.Open(comm, path, NEW) as file:
        assert stat.S_ISREG(path.stat().st_mode) and file.Get_size() == 0
        file.Preallocate(0)
        await file.Ipreallocate(1 << 20)
        assert path.stat().st_blocks * 512 >= file.size == 1 << 20
        file.Preallocate(10)
        assert await file.Iget_size() == 1 << 20
        await file.Iset_size(5)
        assert file.size == 5
        with raises_class(MPI.ERR_NOT_SAME, "size"):
            file.Set_size(comm.rank)
        with raises_class(MPI.ERR_ARG, "-1"):
            file.Set_size(-comm.rank)
        file.Iwrite_at(0, np.ones(1 << 20))
        await file.Isync()
        [(size, thread, _)] = synced
        assert size == 8 << 20 and thread != threading.get_ident()
    with MPI.File.Open(comm, os.devnull, MPI.MODE_WRONLY) as file:
        file.Sync()


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("amode", [MPI.MODE_WRONLY, MPI.MODE_RDWR])
def test_preallocate_without_fallocate_only_appends(tmp_path, monkeypatch, amode):
    def unsupported(fd, size):
        raise OSError(errno.EOPNOTSUPP, "not supported")

    monkeypatch.setattr("mpiaio.file.descriptor.fallocate", unsupported)
    path, size = tmp_path / "data", (9 << 20) + 1
    with MPI.File.Open(comm, path, amode | MPI.MODE_CREATE) as file:
        file.Write_ordered(b"header" * 1000)
        file.Preallocate(10)
        assert file.size == 12_000
        file.Preallocate(size)
    assert path.read_bytes() == (b"header" * 2000).ljust(size, b"\0")


@pytest.mark.mpiaio(ranks=2)
def test_only_usable_hints_are_kept(tmp_path):
    defaults = {"cb_nodes": "2", "cb_buffer_size": "4194304"}
    for value in ("0", "-1", "16m", "1.5", " ", "\N{SUPERSCRIPT TWO}", "9" * 5000):
        info = MPI.Info.Create({"cb_nodes": value, "cb_buffer_size": value, "striping_unit": "8"})
        with MPI.File.Open(comm, tmp_path / "data", NEW, info) as file:
            assert dict(file.info) == defaults
            file.Set_info(MPI.Info.Create({"cb_nodes": "1", "file_perm": "0600"}))
            file.Set_info(info)
            file.Set_view(info=info)
            assert dict(file.info) == defaults | {"cb_nodes": "1"}
    info = MPI.Info.Create({"cb_nodes": "64", "cb_buffer_size": f" 0{comm.rank + 1}000"})
    with MPI.File.Open(comm, tmp_path / "data", NEW, info) as file:
        assert dict(file.info) == {"cb_nodes": "2", "cb_buffer_size": "1000"}


@pytest.mark.mpiaio(ranks=2)
def test_file_perm_is_obeyed_for_a_new_file_alone(tmp_path):
    def opened_with(name, value):
        info = MPI.Info.Create({"file_perm": value})
        with MPI.File.Open(comm, tmp_path / name, NEW, info) as file:
            file.Write_ordered(b"x")
            return stat.S_IMODE((tmp_path / name).stat().st_mode), file.info.get("file_perm")

    umask = os.umask(0o022)
    try:
        assert opened_with("private", "0600") == (0o600, "0600")
        assert opened_with("private", "0644") == (0o600, None)
        assert opened_with("shared", "664") == (0o664, "0664")
        assert opened_with("sealed", "0400") == (0o400, "0400")
        for value in ("rw-", "0999", "-600", "77777"):
            assert opened_with(value, value) == (0o644, None)
    finally:
        os.umask(umask)


@pytest.mark.mpiaio(ranks=1)
def test_romios_prefixes_are_dropped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, expected in [
        ("ufs:out", "out"),
        (b"NFS:out", "out"),
        (f"lustre:{tmp_path}/out", "out"),
        ("gpfs:ufs:out", "ufs:out"),
        ("./ufs:out", "ufs:out"),
        ("12:30:00", "12:30:00"),
    ]:
        MPI.File.Open(comm, name, NEW).Close()
        assert os.listdir() == [expected]
        MPI.File.Delete(name)
        assert os.listdir() == []
    with raises_class(MPI.ERR_BAD_FILE, "'ufs:'"):
        MPI.File.Open(comm, "ufs:", NEW)


@pytest.mark.mpiaio(ranks=2)
def test_properties_and_handles(tmp_path):
    duplicate = comm.Dup()
    file = MPI.File.Open(duplicate, tmp_path / "data", NEW)
    duplicate.Free()
    assert file.Get_group().Compare(comm.group) == MPI.IDENT
    assert (file.group_rank, file.group_size, file.amode) == (comm.rank, 2, NEW)
    file.Set_atomicity(True)
    with raises_class(MPI.ERR_NOT_SAME, "atomicity"):
        file.atomicity = comm.rank
    assert file.Get_atomicity() is True

    other = MPI.File.f2py(file.py2f())
    assert other == file == MPI.File.fromint(file.toint()) == MPI.File.fromhandle(file.handle)
    file.free()
    file.free()
    for handle in (file, other, MPI.FILE_NULL):
        for call in (handle.Get_size, handle.Close, lambda handle=handle: handle.Write(b"")):
            with raises_class(MPI.ERR_FILE):
                call()


@pytest.mark.mpiaio(ranks=1)
def test_error_handlers(tmp_path):
    seen = []
    handler = MPI.File.Create_errhandler(lambda file, code: seen.append((bool(file), code)))
    MPI.FILE_NULL.Set_errhandler(handler)
    with raises_class(MPI.ERR_NO_SUCH_FILE):
        MPI.File.Open(comm, tmp_path / "none")
    with raises_class(MPI.ERR_NO_SUCH_FILE):
        MPI.File.Iopen(comm, tmp_path / "none").Wait()
    assert seen == [(False, MPI.ERR_NO_SUCH_FILE)] * 2
    MPI.FILE_NULL.Set_errhandler(MPI.ERRORS_RETURN)

    seen.clear()
    file = MPI.File.Open(comm, "/dev/full", MPI.MODE_WRONLY)
    assert file.Get_errhandler() == MPI.ERRORS_RETURN
    file.Set_errhandler(handler)
    file.Call_errhandler(MPI.ERR_NO_SPACE)
    for call in (lambda: file.Write(b"x"), lambda: file.Iwrite(b"x").Wait()):
        with raises_class(MPI.ERR_NO_SPACE):
            call()
    file.Iwrite(b"x")
    with raises_class(MPI.ERR_NO_SPACE):
        file.Close()
    assert seen == [(True, MPI.ERR_NO_SPACE)] * 4


def test_importing_mpi_loads_nothing_that_only_files_need(launch):
    script = """
        import sys
        from mpiaio import MPI
        heavy = {"aiofiles", "asyncio", "concurrent.futures", "numpy", "mpiaio.file.open_file"}
        print(sorted(heavy & set(sys.modules)))
    """
    assert launch(script, None).check().lines == ["[]"]
