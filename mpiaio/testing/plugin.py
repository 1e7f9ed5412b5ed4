"""The hooks. pytest loads this module in every run, so it does not start MPI.

A marked test is replaced by one that launches pytest on each rank, with the same options, for
that test alone. Its fixtures therefore run on the ranks only.
"""

import os
from collections.abc import Generator

import pytest

from mpiaio.testing import marker
from mpiaio.testing.event_loop import EventLoopPlugin
from mpiaio.testing.job import ASSIGNMENT_VARIABLE, JobItem
from mpiaio.testing.rank import RankPlugin


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    # Taken out of the environment, as the test may run pytest itself.
    if assignment := os.environ.pop(ASSIGNMENT_VARIABLE, None):
        config.pluginmanager.register(RankPlugin(config, assignment), "mpiaio-rank")
        config.pluginmanager.register(EventLoopPlugin(), "mpiaio-event-loop")
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", marker.DESCRIPTION)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    arguments = marker.arguments_of(metafunc.definition) or {}
    for name in marker.MAY_BE_LISTS:
        if isinstance(values := arguments.get(name), list | tuple | range):
            metafunc.fixturenames.append(f"_mpiaio_{name}")
            cases = [
                pytest.param(value, id=f"ranks={value}" if name == "ranks" else str(value))
                for value in values
            ]
            metafunc.parametrize(f"_mpiaio_{name}", cases)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    yield
    if not config.pluginmanager.hasplugin("mpiaio-rank"):
        for index, item in enumerate(items):
            if isinstance(item, pytest.Function) and item.get_closest_marker("mpiaio"):
                items[index] = JobItem.in_place_of(item)
