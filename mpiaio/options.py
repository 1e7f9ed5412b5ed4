"""The options that are read when `mpiaio.MPI` is first imported."""


class Rc:
    """Options, with the names of `mpi4py.rc`. Set them before importing `MPI`.

    Only `initialize` and `errors` change anything. mpiaio always supports threads, always
    finishes at exit, and needs no help to receive objects.

    Attributes:
        initialize: Whether importing `MPI` joins the job. If not, call `MPI.Init`.
        errors: What a failed call does. "exception" raises `MPI.Exception`; "abort" and "fatal"
            end the job. "default" is "fatal", but a communicator inherits its parent's handler.
    """

    initialize: bool = True
    threads: bool = True
    thread_level: str = "multiple"
    finalize: bool | None = None
    fast_reduce: bool = True
    recv_mprobe: bool = True
    irecv_bufsz: int = 32768
    errors: str = "exception"

    def __setattr__(self, name: str, value: object) -> None:
        self(**{name: value})

    def __call__(self, **options: object) -> None:
        """Set several options, or none if one is unknown."""
        for name in options:
            if name not in Rc.__annotations__:
                raise TypeError(f"rc has no option {name!r}")
        vars(self).update(options)

    def __repr__(self) -> str:
        return "<mpiaio.rc>"


rc = Rc()
