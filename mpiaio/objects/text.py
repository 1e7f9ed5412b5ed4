"""String arguments, which mpi4py also takes as bytes."""


def text_of(argument: object, what: str) -> str:
    if isinstance(argument, bytes):
        return argument.decode()
    if not isinstance(argument, str):
        raise TypeError(f"{what} must be a string, not {type(argument).__name__}")
    return argument
