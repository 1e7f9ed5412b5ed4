"""The options that are read when `mpiaio.MPI` is first imported."""


class Rc:
    """Options, with the names of `mpi4py.rc`. Set them before importing `MPI`.

    Only `initialize`, `errors` and `check_types` change anything. mpiaio always supports threads,
    always finishes at exit, and needs no help to receive objects.

    Attributes:
        initialize: Whether importing `MPI` joins the job. If not, call `MPI.Init`.
        errors: What a failed call does. "exception" raises `MPI.Exception`; "abort" and "fatal"
            end the job. "default" is "fatal", but a communicator inherits its parent's handler.
        check_types: Whether a call raises `ERR_TYPE` where the arrays show that it would garble
            values. If not, their bits are reinterpreted, as in mpi4py. It may change at any time.
    """

    initialize: bool = True
    threads: bool = True
    thread_level: str = "multiple"
    finalize: bool | None = None
    fast_reduce: bool = True
    recv_mprobe: bool = True
    irecv_bufsz: int = 32768
    errors: str = "exception"
    check_types: bool = True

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
