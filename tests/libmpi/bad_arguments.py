"""Makes every C call with each argument bad in turn. Run it alone, in an empty directory.

It prints each call before it is made, so the last line names one that crashes or hangs.
"""

import ctypes

from mpiaio import MPI
from mpiaio.libmpi import LIB
from mpiaio.libmpi.table import signatures

LIBMPI = ctypes.CDLL(f"{LIB}/libmpi.so.12")
SCRATCH = ctypes.create_string_buffer(1 << 16)
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
# These end the process or MPI, start processes, or wait for another process.
LEFT_OUT = ("MPI_Abort", "MPI_Finalize", "MPI_Comm_spawn", "MPI_Comm_accept", "MPI_Comm_join")
INTEGERS = {"source": MPI.PROC_NULL, "dest": MPI.PROC_NULL}
INTEGERS |= dict.fromkeys(("count", "sendcount", "recvcount", "partitions"), 1)


def returning(handle):
    handle.Set_errhandler(MPI.ERRORS_RETURN)
    return handle


def open_file():
    return MPI.File.Open(MPI.COMM_SELF, "data", MPI.MODE_CREATE | MPI.MODE_RDWR)


MAKERS = {
    "MPI_Comm": lambda: returning(MPI.COMM_SELF.Create_cart([1])),
    "MPI_Datatype": lambda: MPI.INT,
    "MPI_Errhandler": lambda: MPI.ERRORS_RETURN,
    "MPI_File": lambda: returning(open_file()),
    "MPI_Group": MPI.COMM_SELF.Get_group,
    "MPI_Info": MPI.Info.Create,
    "MPI_Message": lambda: MPI.MESSAGE_NO_PROC,
    "MPI_Op": lambda: MPI.SUM,
    "MPI_Request": lambda: MPI.COMM_SELF.Recv_init(None, MPI.PROC_NULL),
    "MPI_Session": lambda: returning(MPI.Session.Init()),
    "MPI_Win": lambda: returning(MPI.Win.Allocate(64, comm=MPI.COMM_SELF)),
}


def good_word(parameter, place, handles):
    word = INTEGERS.get(parameter.name, 0)
    if parameter.kind.python and parameter.intent != ">":
        word = handles[parameter.kind.c].handle
    if parameter.kind.fortran == "EXTERNAL":
        return ctypes.cast(CALLBACK, ctypes.c_void_p).value
    if not parameter.is_address:
        return word
    address = ctypes.addressof(SCRATCH) + 4096 * place
    ctypes.c_int64.from_address(address).value = word
    return address


def bad_words(parameter):
    if parameter.is_address:
        return [0]
    if parameter.kind.python:
        return [0, -1, MPI.COMM_NULL.handle, MPI.BYTE.handle, MPI.COMM_WORLD.handle + 99]
    return [-7]


def try_call(signature):
    parameters = signature.parameters
    kinds = {each.kind.c for each in parameters if each.kind.python}
    handles = {kind: MAKERS[kind]() for kind in kinds}
    for spoiled, parameter in enumerate(parameters):
        for bad in bad_words(parameter):
            ctypes.memset(SCRATCH, 0, len(SCRATCH))
            words = [good_word(each, place, handles) for place, each in enumerate(parameters)]
            words[spoiled] = bad
            print(signature.name, parameter.name, bad, end=" ", flush=True)
            code = getattr(LIBMPI, signature.name)(*map(ctypes.c_int64, words))
            print(code)
    for kind in kinds & {"MPI_File", "MPI_Win"}:
        handles[kind].free()


returning(MPI.COMM_WORLD), returning(MPI.COMM_SELF)
for signature in signatures():
    is_in_c = signature.language != "fortran" and signature.result is None
    if is_in_c and not signature.name.startswith(LEFT_OUT):
        try_call(signature)
