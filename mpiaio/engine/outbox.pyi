from mpiaio.datatypes.region import Region
from mpiaio.engine.operation import Operation

class Send(Operation[None]):
    context: int
    send_tag: int
    region: Region | None
    def let_go(self) -> None: ...
