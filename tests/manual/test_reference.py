"""The reference: its entries, the search for them, and `mpiaio man`."""

import functools
import re
from pathlib import Path

import pytest
from launching import BIN, LAUNCHER

from mpiaio import MPI
from mpiaio.manual import catalog, glossary, search, standard, terminal
from mpiaio.manual.docstrings import parse_docstring
from mpiaio.manual.entries import entry
from mpiaio.manual.pages import pages

HERE = Path(__file__).parent
ROWS = (HERE / "entry_points.tsv").read_text().splitlines()[1:]
ENTRY_POINTS = dict(row.split("\t") for row in ROWS)


def test_each_entry_point_exists_and_has_an_entry_with_its_standard_name():
    assert len(ENTRY_POINTS) == 306
    for standard_name, name in ENTRY_POINTS.items():
        assert functools.reduce(getattr, name.split("."), MPI)
        assert search.find(standard_name) == search.find(name) == [name]
        assert name in search.find(standard_name.removeprefix("MPI_").lower())
        assert re.search(rf"\b{standard_name}\b", terminal.show(entry(name)))


def test_the_tour_calls_each_entry_point(start):
    called = start(*LAUNCHER, "-n", 2, HERE / "tour.py").finish(timeout=120).check().lines
    # Wrappers do not see properties. The tour checks these two by their values.
    assert set(ENTRY_POINTS.values()) - set(called) == {"Datatype.lb", "Datatype.ub"}


def test_everything_public_has_a_docstring_and_each_parameter_a_description():
    assert not [name for name, item in catalog.items().items() if not item.__doc__]
    assert not [
        f"{name}({parameter.name})"
        for name in catalog.items()
        for parameter, text in entry(name).parameters.items()
        if not text
    ]


def test_docstrings_name_only_parameters_and_error_classes_that_exist():
    for name, item in catalog.items().items():
        found = entry(name)
        parameters = {parameter.name.lstrip("*") for parameter in found.parameters}
        assert {key.lstrip("*") for key in parse_docstring(item.__doc__).arguments} <= parameters
        for error_class in re.findall(r"\bERR_[A-Z_]+", terminal.show(found)):
            assert hasattr(MPI, error_class), name


def test_the_tables_name_only_what_exists():
    assert set(standard._IRREGULAR) <= set(catalog.items())
    assert {new for new, _ in standard.REPLACED.values()} <= set(standard.calls_by_standard_name())
    for scope, table in glossary.PARAMETERS.items():
        within = [
            name
            for name in catalog.items()
            if scope in ("", name, *catalog.lineage(catalog.split(name)[0]))
        ]
        used = {p.name.lstrip("*") for name in within for p in entry(name).parameters}
        assert set(table) <= used, scope


def test_an_entry_has_its_forms_and_what_its_model_says():
    allreduce = entry("Comm.Allreduce")
    assert allreduce.facts == {
        "Standard name": "`MPI_Allreduce`",
        "I-form": "`Comm.Iallreduce`",
        "Persistent form": "`Comm.Allreduce_init`",
        "For objects": "`Comm.allreduce`",
    }
    assert "op: Op = SUM" in allreduce.synopsis
    errors = " ".join(allreduce.errors)
    assert "ERR_OP" in errors and "ERR_ROOT" not in errors  # from Reduce, which has a root

    irecv = entry("Comm.Irecv")
    assert "Awaiting it gives `Status`" in irecv.result
    assert irecv.errors == entry("Comm.Recv").errors
    assert "ERR_TRUNCATE" in " ".join(irecv.errors)
    assert "ERR_TRUNCATE" not in " ".join(entry("Comm.irecv").errors)
    assert entry("Comm.Probe").facts["I-form"] == "`Comm.Iprobe_wait`"
    assert "Standard name" not in entry("Comm.Isplit").facts


def test_an_entry_has_its_c_and_fortran_forms():
    shown = " ".join(terminal.show(entry("Comm.Recv")).split())
    assert "int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source," in shown
    assert "int MPI_Recv_c(void *buf, MPI_Count count," in shown
    assert "MPI_RECV(BUF, COUNT, DATATYPE, SOURCE, TAG, COMM, STATUS, IERROR)" in shown
    assert "STATUS(MPI_STATUS_SIZE)" in shown
    assert entry("Comm.Isplit").bindings == {}


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("allreduce", ["Comm.Allreduce", "Comm.allreduce"]),
        ("Comm.allreduce", ["Comm.allreduce"]),
        ("MPI_ALLREDUCE", ["Comm.Allreduce"]),
        ("PMPI_Allreduce_c", ["Comm.Allreduce"]),
        ("MPI.Intracomm.Allreduce()", ["Comm.Allreduce"]),
        ("MPI.COMM_WORLD.Allreduce", ["Comm.Allreduce"]),
        ("comm.spawn", ["Intracomm.Spawn"]),
        ("MPI_Neighbor_alltoallw_init", ["Topocomm.Neighbor_alltoallw_init"]),
        ("MPI_Comm_idup", ["Comm.Idup"]),
        ("MPI_Imrecv", ["Message.Irecv"]),
        ("MPI_Win_flush_all", ["Win.Flush_all"]),
        ("MPI_File_iwrite_at_all", ["File.Iwrite_at_all"]),
        ("MPI_COMM_WORLD", ["COMM_WORLD"]),
        ("MPI_Comm", ["Comm"]),
        ("mpiaio.run", ["mpiaio.run"]),
        *((query, []) for query in ("MPI_Comm_isplit", "", ".", "Comm.", "MPI_", "Comm.Comm.x")),
    ],
)
def test_search(query, names):
    assert search.find(query) == names


def test_suggestions_keep_the_case_of_the_query():
    assert search.nearest("Comm.Alreduce")[0] == "Comm.Allreduce"
    assert search.nearest("comm.alreduce")[0] == "Comm.allreduce"


def test_entries_claim_nothing_that_a_call_does_not_do():
    assert "ERR_PROC_FAILED" not in terminal.show(entry("Comm.Dup"))
    assert "ERR_COUNT" not in terminal.show(entry("File.Iread_all_end"))
    assert "ERR_OP" in terminal.show(entry("Intracomm.Scan"))
    assert not [name for name in catalog.items() if re.search(r"\b_", entry(name).synopsis)]


def test_every_item_has_a_place_in_the_site():
    text = "".join(pages().values())
    assert not [name for name in catalog.items() if f"{{#{name}}}" not in text]


def test_man_joins_no_job_and_starts_no_daemon(start, runtime_dir):
    # Joining would fail: these say that Open MPI started the process, and name no module.
    env = {"OMPI_COMM_WORLD_SIZE": "2", "MPIAIO_WRAP": "no_such_module:wrapper"}

    def man(*words):
        return start(BIN / "mpiaio", "man", *words, env=env).finish()

    shown = man("MPI_Attr_get").check().stdout
    assert "replaced by MPI_Comm_get_attr" in shown
    assert "Comm.Get_attr(keyval: int)" in shown and "ERR_KEYVAL" in shown
    assert "Datatype.Free: " in man("free").check().stdout
    assert "Cartcomm" in man().check().stdout
    unknown = man("MPI_Alreduce")
    assert (unknown.status, unknown.stdout) == (1, "")
    assert "Did you mean MPI_Allreduce" in unknown.stderr
    assert not list(runtime_dir.iterdir())
