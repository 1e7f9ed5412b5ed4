from mpiaio.collectives.blocks import Form
from mpiaio.collectives.builder import CollectiveCall
from mpiaio.collectives.context import CollectiveContext
from mpiaio.collectives.schedule import ScheduleRun
from mpiaio.datatypes.op import Op

def barrier(coll: CollectiveContext, call: CollectiveCall) -> ScheduleRun[None]: ...
def bcast(
    coll: CollectiveContext, call: CollectiveCall, buf: object, root: int
) -> ScheduleRun[None]: ...
def reduce(
    coll: CollectiveContext,
    call: CollectiveCall,
    sendbuf: object,
    recvbuf: object,
    op: Op,
    root: int,
) -> ScheduleRun[None]: ...
def gather(
    coll: CollectiveContext, form: Form, sendbuf: object, recvbuf: object, root: int
) -> ScheduleRun[None]: ...
def scatter(
    coll: CollectiveContext, form: Form, sendbuf: object, recvbuf: object, root: int
) -> ScheduleRun[None]: ...
def allgather(
    coll: CollectiveContext, form: Form, sendbuf: object, recvbuf: object
) -> ScheduleRun[None]: ...
def alltoall(
    coll: CollectiveContext, form: Form, sendbuf: object, recvbuf: object
) -> ScheduleRun[None]: ...
