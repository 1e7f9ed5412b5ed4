"""The Info keys of Spawn that MPICH, Open MPI and the standard have."""

import pytest

from mpiaio import MPI
from mpiaio.comm.dynamic import spawn_keys

PARENT = """
    import os, warnings
    from mpiaio import MPI
    from mpiaio.futures import Pool
    if parent := MPI.Comm.Get_parent():
        parent.gather(os.getenv("WHERE", "home") + os.getenv("PORT", ""))
        parent.Disconnect()
        raise SystemExit
    def where(ranks, **keys):
        codes = []
        keys = {key.replace("add_", "add-"): value for key, value in keys.items()}
        try:
            children = MPI.COMM_SELF.Spawn(__file__, [], ranks, keys, errcodes=codes)
        except MPI.Exception as error:
            return str(error)
        found = children.gather(None, root=MPI.ROOT)
        children.Disconnect()
        assert codes == [MPI.SUCCESS] * len(found) + [MPI.ERR_SPAWN] * (ranks - len(found))
        return " ".join(found)
"""


def test_keys_place_the_children(launch, rsh, tmp_path):
    (tmp_path / "h").write_text("down slots=0\nc:2 port=22\nd\n")
    text = """
    warnings.simplefilter("error")
    assert where(3, hostfile="h") == "c22 c22 d"
    assert where(2, add_hostfile="h", map_by="node") == "c22 d"
    assert where(1, add_hostfile="h", host="d") == where(1, add_host="d") == "d"
    assert where(2, npernode=1) == "home b"
    assert where(3, soft="0,1:8:4", map_by=":OVERSUBSCRIBE", bind_to="none") == "home"
    assert "room for 2 of 3 ranks" in where(3, pernode=True)
    assert "processor 9999" in where(1, bind_to="user:9999")
    assert "cannot read the host file missing" in where(1, hostfile="missing")
    assert "gives x no slot" in where(1, hostfile="h", hosts="x")
    assert "npernode must be" in where(1, npernode="few")
    with Pool(info={"hostfile": "h", "host": "c"}) as pool:
        assert (pool.size, pool.submit(os.getenv, "WHERE").result()) == (1, "c")
    """
    launch(PARENT + text, 1, options=[*rsh, "--hosts", "localhost:2,b:2"]).check()


def test_keys_that_we_lack_are_named(launch):
    text = """
    assert where(1, ompi_prefix="/x", map_by="socket", hostfil="h", arch="vax") == "home"
    """
    errors = launch(PARENT + text, 1).check().stderr
    for key in ("ompi_prefix", "map_by", "hostfil", "arch"):
        assert f"RuntimeWarning: Spawn ignores the Info key '{key}': " in errors


def test_soft_takes_the_largest_number_allowed():
    for text, count in {"1:5": 5, "2:10:2,7": 8, "10:0:-3": 7, "0": 0, "-4:99999999999": 9}.items():
        assert spawn_keys.soft_count(text, 9) == count
    bad = dict.fromkeys(["", "1:x", "1:2:0", "1:2:3:4"], MPI.ERR_INFO_VALUE)
    for text, error_class in (bad | dict.fromkeys(["10:20", "-2", "5:1"], MPI.ERR_SPAWN)).items():
        with pytest.raises(MPI.Exception) as raised:
            spawn_keys.soft_count(text, 9)
        assert raised.value.error_class == error_class
