from fabrics import need_libfabric


def pytest_runtest_setup():
    """It is no fixture, since those of a marked test run on ranks that have started MPI."""
    need_libfabric()
