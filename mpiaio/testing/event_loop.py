"""Running a rank's async test and its async fixtures, all on the loop that the marker names.

A rank runs one test, so fixtures of every scope can share that test's loop.
"""

import contextlib
import contextvars
import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from types import MethodType
from typing import Any

import pytest

from mpiaio.testing import marker

_ANYIO = "anyio.pytest_plugin"


class _AsyncioRunner:
    """Runs each fixture and the test as a task of that name. Its methods are those of anyio's
    `TestRunner`, which takes its place for a test of anyio's.
    """

    def __init__(self, loop_factory: Callable[[], Any] | None, debug: bool | None) -> None:
        import asyncio

        self._runner = asyncio.Runner(debug=debug, loop_factory=loop_factory)
        asyncio.set_event_loop(self._runner.get_loop())  # for a fixture that is not async

    def close(self) -> None:
        self._runner.close()

    def run_fixture(self, function: Callable[..., Awaitable[Any]], kwargs: dict[str, Any]) -> Any:
        return self._run(function, function(**kwargs), contextvars.copy_context())

    run_test = run_fixture

    def run_asyncgen_fixture(
        self, function: Callable[..., AsyncGenerator[Any]], kwargs: dict[str, Any]
    ) -> Iterator[Any]:
        # One context serves setup and teardown, since a token resets a variable only in its own.
        steps, context = function(**kwargs), contextvars.copy_context()
        with contextlib.suppress(StopAsyncIteration):
            while True:  # pytest refuses a fixture that yields never, or twice
                yield self._run(function, anext(steps), context)

    def _run(self, function: object, step: Awaitable[Any], context: contextvars.Context) -> Any:
        import asyncio

        async def named() -> Any:
            if task := asyncio.current_task():
                task.set_name(getattr(function, "__name__", task.get_name()))
            return await step

        result = self._runner.run(named(), context=context)
        for variable, value in context.items():  # later fixtures and the test see what it has set
            variable.set(value)
        return result


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _place_of_function(item: pytest.Item) -> tuple[Any, str]:
    """The object and attribute that hold the test's own function. Hypothesis calls it for us."""
    hypothesis = getattr(getattr(item, "obj", None), "hypothesis", None)
    return (hypothesis, "inner_test") if hypothesis else (item, "obj")


def _wants_debug_mode(config: pytest.Config) -> bool:
    """pytest-asyncio's setting, which exists from its version 1.2 on."""
    try:
        return bool(config.getoption("asyncio_debug") or config.getini("asyncio_debug"))
    except ValueError:
        return False


class EventLoopPlugin:
    """Shows pytest and its other plugins plain functions in place of the async ones."""

    def __init__(self) -> None:
        self._pytest_asyncio: Any = None
        self._item: Any = None
        self._runner: Any = None
        self._cleanup = contextlib.ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Take pytest-asyncio's hooks out; its options, marker and fixtures are in place by now.

        It would make a loop for each scope, and before its version 1.4 only a policy could choose
        their kind.
        """
        plugin, manager = sys.modules.get("pytest_asyncio.plugin"), session.config.pluginmanager
        if plugin is not None and manager.is_registered(plugin):
            self._pytest_asyncio = manager.unregister(plugin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Give a test the same parameters as in the user's pytest: one for each loop factory."""
        if self._pytest_asyncio and hasattr(metafunc.config.hook, "pytest_asyncio_loop_factories"):
            self._pytest_asyncio.pytest_generate_tests(metafunc)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._item = item
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        with pytest.MonkeyPatch.context() as patch:
            if _is_async(fixturedef.func) and not self._item.get_closest_marker("trio"):
                patch.setattr(fixturedef, "func", self._plain_fixture(fixturedef.func))
            elif self._is_async_test() and not self._is_anyios():
                self._started_runner()  # a plain fixture may call `asyncio.get_event_loop()`
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        if not self._is_async_test():
            return (yield)
        holder, attribute = _place_of_function(pyfuncitem)
        function, runner = getattr(holder, attribute), self._started_runner()

        @functools.wraps(function)
        def test(*args: Any, **kwargs: Any) -> None:
            runner.run_test(_bound(function, args), kwargs)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(holder, attribute, test)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        result = yield  # after an error the rank exits at once, so nothing is closed then
        self._runner = None
        self._cleanup.close()
        return result

    def _is_async_test(self) -> bool:
        function = getattr(*_place_of_function(self._item), None)
        return inspect.iscoroutinefunction(function) and not self._item.get_closest_marker("trio")

    def _is_anyios(self) -> bool:
        return "anyio_backend" in self._item.fixturenames and _ANYIO in sys.modules

    def _plain_fixture(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, MethodType):  # pytest binds it anew, to the test's own instance
            return MethodType(self._plain_fixture(function.__func__), function.__self__)

        @functools.wraps(function)
        def fixture(*args: Any, **kwargs: Any) -> Iterator[Any]:
            if inspect.isasyncgenfunction(function):
                yield from self._started_runner().run_asyncgen_fixture(
                    _bound(function, args), kwargs
                )
            else:
                yield self._started_runner().run_fixture(_bound(function, args), kwargs)

        return fixture

    def _started_runner(self) -> Any:
        if self._runner is None:
            self._runner = self._start_anyio() if self._is_anyios() else self._start_asyncio()
        return self._runner

    def _start_asyncio(self) -> _AsyncioRunner:
        item = self._item
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        factory = parameters.get("_asyncio_loop_factory")
        if factory is None and marker.settings_of(item).loop == "uvloop":
            import uvloop

            factory = uvloop.new_event_loop
        runner = _AsyncioRunner(factory, _wants_debug_mode(item.config) or None)
        self._cleanup.callback(runner.close)
        return runner

    def _start_anyio(self) -> Any:
        """anyio's cancel scopes need its own runner, which has one task for fixtures and test."""
        anyio = sys.modules[_ANYIO]
        # The test asks for the backend, since a fixture of a wider scope would not be allowed to.
        backend = self._item._request.getfixturevalue("anyio_backend")
        name, options = anyio.extract_backend_and_options(backend)
        if name == "asyncio":
            options = {"use_uvloop": marker.settings_of(self._item).loop == "uvloop", **options}
        return self._cleanup.enter_context(anyio.get_runner(name, options))


def _bound(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    """Runners pass only keywords, but a method gets its instance by position."""
    return functools.update_wrapper(functools.partial(function, *args), function)
