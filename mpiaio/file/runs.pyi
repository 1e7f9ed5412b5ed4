def transfer_runs(
    fd: int, origin: int, starts: memoryview, lengths: memoryview, data: memoryview, writing: bool
) -> tuple[int, int]:
    """Read or write each run, at `origin` plus its start. `data` holds them one after another.

    It stops before the first run that fails or comes out short, and gives the runs and bytes done.
    """
