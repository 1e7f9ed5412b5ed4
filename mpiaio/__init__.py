"""An MPI runtime for Python, built on asyncio."""
