from mpiaio.transport.link import Link

class TcpLink(Link):
    def __init__(self, fd: int) -> None: ...
