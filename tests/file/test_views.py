"""Views and data representations, against what NumPy makes of the same data."""

import itertools
import threading

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

comm = MPI.COMM_WORLD
NEW = MPI.MODE_RDWR | MPI.MODE_CREATE


def hints(**values):
    return MPI.Info.Create({key: str(value) for key, value in values.items()})


def subarray(matrix, etype, grid, rank):
    rows, columns = (
        np.array_split(np.arange(length), parts)[place]
        for length, parts, place in zip(matrix.shape, grid, divmod(rank, grid[1]), strict=True)
    )
    shape, start = (len(rows), len(columns)), (rows[0], columns[0])
    return etype.Create_subarray(matrix.shape, shape, start), matrix[np.ix_(rows, columns)]


def block_cyclic(matrix, etype, grid, rank):
    blocks, cyclic = (3, 2), [MPI.DISTRIBUTE_CYCLIC] * 2
    owned = (
        np.arange(length) // block % parts == place
        for length, block, parts, place in zip(
            matrix.shape, blocks, grid, divmod(rank, grid[1]), strict=True
        )
    )
    filetype = etype.Create_darray(grid[0] * grid[1], rank, matrix.shape, cyclic, blocks, grid)
    return filetype, matrix[np.ix_(*owned)]


@pytest.mark.mpiaio(ranks=4)
def test_written_on_4_ranks_and_read_on_3(tmp_path):
    three = comm.Split(0 if comm.rank < 3 else MPI.UNDEFINED)
    cases = itertools.product(
        (subarray, block_cyclic),
        ("native", "internal", "external32"),
        (("f8", MPI.DOUBLE), ("i8", MPI.INT64_T), ("c8", MPI.C_FLOAT_COMPLEX)),
        ("_all", ""),
    )
    for number, (deal, datarep, (code, etype), kind) in enumerate(cases):
        path = tmp_path / str(number)
        matrix = (np.arange(37 * 29).reshape(37, 29) * 3**21).astype(code)
        with MPI.File.Open(comm, path, NEW, hints(cb_buffer_size=1001, cb_nodes=3)) as file:
            filetype, mine = deal(matrix, etype, (2, 2), comm.rank)
            file.Set_view(0, etype, filetype.Commit(), datarep)
            filetype.Free()
            getattr(file, f"Write{kind}")(mine)
        stored = matrix.astype(f">{code}") if datarep == "external32" else matrix
        assert path.read_bytes() == stored.tobytes(), (deal, datarep, code, kind)
        if three:
            with MPI.File.Open(three, path, info=hints(cb_buffer_size=777)) as file:
                filetype, mine = deal(matrix, etype, (1, 3), three.rank)
                file.Set_view(0, etype, filetype.Commit(), datarep)
                getattr(file, f"Read{kind}")(got := np.zeros_like(mine))
            assert (got == mine).all(), (deal, datarep, code, kind)


@pytest.mark.mpiaio(ranks=3, timeout=120)
def test_random_views_against_a_model(tmp_path):
    """Each cell of a tile belongs to a rank or to nobody. Nobody's cells must stay as they are."""
    for seed in range(40):
        common, own = np.random.default_rng(seed), np.random.default_rng([seed, comm.rank])
        path, disp = tmp_path / str(seed), int(common.integers(10))
        cells, tiles = int(common.choice([7, 60, 9000])), int(common.integers(1, 5))
        owners = common.integers(comm.size + common.integers(2), size=cells)
        owners = owners.repeat(common.choice([1, 3]))[:cells]
        datarep, code = [("native", "=i4"), ("external32", ">i4")][common.integers(2)]
        window = int(common.choice([6, 50, 4096] if cells < 100 else [5000, 1 << 22]))
        info = hints(cb_buffer_size=window, cb_nodes=common.integers(1, 5))
        kind = common.choice(["_all", "_all", ""])

        model = np.full(cells * tiles, -1, code)
        if comm.rank == 0:
            path.write_bytes(b"h" * disp + model.tobytes())
        places = np.flatnonzero(np.tile(owners, tiles) == comm.rank)
        first, stop = sorted(own.integers(len(places) + 1, size=2))
        first, stop = (0, len(places)) if common.integers(2) else (first, stop)
        step = own.choice([1, 2])
        data = own.integers(1 << 30, size=2 * (stop - first), dtype="i4")[::step][: stop - first]
        for where, values in comm.allgather((places[first:stop], data)):
            model[where] = values

        filetype = MPI.INT.Create_indexed_block(1, np.flatnonzero(owners == comm.rank))
        with MPI.File.Open(comm, path, NEW, info) as file:
            file.Set_view(disp, MPI.INT, filetype.Create_resized(0, 4 * cells).Commit(), datarep)
            getattr(file, f"Write_at{kind}")(first, data)
            file.Sync()
            assert path.read_bytes() == b"h" * disp + model.tobytes(), seed

            beyond = 3 * common.integers(2) * (len(places) > 0)
            got, status = np.full(2 * (len(places) + beyond), 5, "i4"), MPI.Status()
            got = got[::step][: len(places) + beyond]
            getattr(file, f"Read_at{kind}")(0, got, status)
            assert status.Get_count(MPI.INT) == len(places), seed
            assert got.tolist() == [*model[places], *[5] * beyond], seed


@pytest.mark.mpiaio(ranks=3)
def test_a_collective_write_leaves_the_gaps_to_their_owner(tmp_path):
    path, count = tmp_path / "data", 20_000
    pair = comm.Split(comm.rank == 2)
    with MPI.File.Open(pair, path, NEW) as file:
        file.Set_view(8 * comm.rank, MPI.INT64_T, MPI.INT64_T.Create_resized(0, 24).Commit())
        for number in range(5):
            comm.Barrier()
            file.Write_at_all(0, np.full(count, 10 * number + comm.rank))
            comm.Barrier()
            assert (np.fromfile(path, "i8").reshape(-1, 3) == 10 * number + np.arange(3)).all()


@pytest.mark.mpiaio(ranks=2)
def test_unusual_views(tmp_path):
    path = tmp_path / "data"
    with MPI.File.Open(comm, path, NEW | MPI.MODE_DELETE_ON_CLOSE) as file:
        # Far apart: the stretches between are skipped, and read run by run.
        file.Set_view(comm.rank, MPI.BYTE, MPI.BYTE.Create_resized(0, 1 << 36).Commit())
        file.Write_all(bytes([comm.rank + 1] * 5))
        for read in (file.Read_at, file.Read_at_all):
            read(0, got := bytearray(5))
            assert got == bytes([comm.rank + 1] * 5)
        assert file.size == (4 << 36) + 2
        file.Set_size(0)

        backwards = MPI.BYTE.Create_indexed_block(1, [4, 2, 0]).Commit()
        file.Set_view(comm.rank, MPI.BYTE, backwards)
        file.Write_all([b"abc", b"ABC"][comm.rank])
        assert path.read_bytes() == b"cCbBaA"

        repeating = MPI.BYTE.Create_indexed_block(2, [0, 1]).Commit()
        file.Set_view(0, MPI.BYTE, repeating)
        file.Read_all(got := bytearray(4))
        assert got == b"cCCb"
        disp, etype, filetype, datarep = file.Get_view()
        assert (disp, etype, filetype.size, datarep) == (0, MPI.BYTE, 4, "native")
        filetype.Free()

        bad = [
            (MPI.ERR_ARG, (-1,)),
            (MPI.ERR_ARG, (MPI.DISPLACEMENT_CURRENT,)),
            (MPI.ERR_TYPE, (0, MPI.DATATYPE_NULL)),
            (MPI.ERR_TYPE, (0, MPI.INT, MPI.INT.Create_contiguous(2))),
            (MPI.ERR_TYPE, (0, MPI.DOUBLE, MPI.INT)),
            (MPI.ERR_TYPE, (0, MPI.INT, MPI.INT.Create_indexed_block(1, [-1]).Commit())),
            (MPI.ERR_TYPE, (0, MPI.INT, MPI.INT.Create_resized(0, 0).Commit())),
            (MPI.ERR_UNSUPPORTED_DATAREP, (0, MPI.INT, None, "xdr")),
            (MPI.ERR_NOT_SAME, (0, MPI.INT, None, "external32")),
        ]
        for error_class, arguments in bad:
            with raises_class(error_class):
                file.Set_view(*(arguments if comm.rank else ()))
            assert (file.Get_view()[2], file.Get_position()) == (repeating, 4)


RECORD = np.dtype([("id", "i2"), ("at", "f8", 2)], align=True)


def record_type():
    fields = MPI.Datatype.Create_struct([1, 2], [0, 8], [MPI.SHORT, MPI.DOUBLE])
    return fields.Commit()


@pytest.mark.mpiaio(ranks=1)
def test_external32_sizes_records_and_byte_orders(tmp_path):
    path, status = tmp_path / "data", MPI.Status()
    with MPI.File.Open(comm, path, NEW) as file:
        assert file.Get_type_extent(MPI.LONG) == MPI.LONG.extent
        file.Write(np.array([1, 2], ">i2"))  # native means as in memory
        assert path.read_bytes() == b"\0\1\0\2"

        file.Set_view(0, MPI.LONG, MPI.LONG.Create_vector(2, 1, 2).Commit(), "external32")
        assert (file.Get_type_extent(MPI.LONG), file.Get_byte_offset(1)) == (4, 8)
        file.Write(np.array([1, -2], ">i8"))
        assert np.fromfile(path, ">i4").tolist() == [1, 0, -2]
        with raises_class(MPI.ERR_CONVERSION, str(1 << 40)):
            file.Write(np.array([1 << 40]))

        records = np.zeros(30_000, RECORD)
        records["id"], records["at"] = np.arange(30_000), np.arange(60_000).reshape(-1, 2)
        file.Set_view(datarep="external32")
        file.Write([records, record_type()])
        assert path.read_bytes() == records.astype([("id", ">i2"), ("at", ">f8", 2)]).tobytes()
        file.Set_size(file.size - 3)
        file.Read_at(0, [got := np.zeros_like(records), record_type()], status)
        records["at"][-1, 1] = 0
        assert (got == records).all() and status.Get_elements(record_type()) == 89_999


@pytest.mark.mpiaio(ranks=2)
def test_registered_representations(tmp_path):
    threads = set()
    stored = {"d": ">f4", "h": ">i4"}

    def read(userbuf, datatype, count, filebuf, position):
        values = np.frombuffer(filebuf, stored[datatype.typechar], count)
        np.frombuffer(userbuf, datatype.typechar)[position : position + count] = values

    def write(userbuf, datatype, count, filebuf, position):
        threads.add(threading.current_thread().name)
        values = np.frombuffer(userbuf, datatype.typechar)[position : position + count]
        if (values < 0).any():
            raise ValueError("negative")
        np.frombuffer(filebuf, stored[datatype.typechar], count)[:] = values

    MPI.Register_datarep("fours", read, write, lambda datatype: 4)
    MPI.Register_datarep("copied", None, None, lambda datatype: 8)
    for name in ("fours", "native"):
        with raises_class(MPI.ERR_DUP_DATAREP, name):
            MPI.Register_datarep(name, read, write, lambda datatype: 4)
    with pytest.raises(TypeError):
        MPI.Register_datarep("other", read, write, 4)

    path, whole = tmp_path / "data", np.arange(200_000.0)
    with MPI.File.Open(comm, path, NEW) as file:
        column = MPI.DOUBLE.Create_subarray([100_000, 2], [100_000, 1], [0, comm.rank]).Commit()
        file.Set_view(0, MPI.DOUBLE, column, "fours")
        assert file.Get_type_extent(column) == 800_000
        file.Write_all(whole[comm.rank :: 2])
        assert path.read_bytes() == whole.astype(">f4").tobytes()
        file.Read_at_all(0, got := np.empty(100_000))
        assert (got == whole[comm.rank :: 2]).all()
        assert all(name.startswith("mpiaio-") for name in threads)
        with raises_class(MPI.ERR_CONVERSION, "negative"):
            file.Write_at_all(0, got - 2 * (comm.rank == 1))

        records = np.array([(1, (2, 3)), (4, (5, 6))], RECORD)
        file.Set_size(0)
        file.Set_view(0, MPI.INT, MPI.INT, "fours")
        file.Write_at_all(0, [records, record_type()])
        assert path.read_bytes() == records.astype([("id", ">i4"), ("at", ">f4", 2)]).tobytes()
        file.Read_at_all(0, [back := np.zeros_like(records), record_type()])
        assert (back == records).all()

        file.Set_view(0, MPI.DOUBLE, datarep="copied")
        file.Write_at_all(0, whole[:3])
        file.Read_at_all(0, got := np.empty(3))
        assert np.fromfile(path).tolist() == got.tolist() == [0, 1, 2]
        with raises_class(MPI.ERR_CONVERSION, "no conversion function"):
            file.Write(np.zeros(2, "i4"))


def test_a_slice_of_a_fortran_array_needs_its_order_said(tmp_path):
    values, path = np.arange(6.0).reshape(2, 3), tmp_path / "checkpoint"
    inner = np.zeros((4, 5), order="F")[1:-1, 1:-1]
    path.write_bytes(values.tobytes("C"))  # as release 0.1.0 wrote such a slice
    with MPI.File.Open(MPI.COMM_SELF, path, MPI.MODE_RDWR) as file:
        for call in (file.Read_at, file.Write_at, file.Write_at_all):
            for spec in (inner, [inner, MPI.BYTE]):
                with raises_class(MPI.ERR_TYPE, "array.T"):
                    call(0, spec)
        file.Read_at(0, stored := np.empty(inner.shape))
        inner[...] = stored
        assert np.array_equal(inner, values)
        file.Write_at(0, inner.T)
        file.Read_at(0, like := np.empty_like(inner))
        assert np.array_equal(like, values)
