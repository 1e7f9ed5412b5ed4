import pytest
from fabrics import need_libfabric


@pytest.fixture(autouse=True)
def libfabric():
    need_libfabric()
