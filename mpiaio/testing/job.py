"""A marked test, as the user's own pytest runs it: one launch."""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from mpiaio.testing import hangs, marker
from mpiaio.testing.marker import MarkerSettings
from mpiaiod import processors

ASSIGNMENT_VARIABLE = "MPIAIO_TEST"
_REPORT_SECONDS = 15  # how long after its own time limit the launcher has to report and exit


def _wait(launcher: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Its status, or None if it has not kept to its time limit."""
    try:
        return launcher.wait(timeout + _REPORT_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finally:
        launcher.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(5)
        launcher.kill()
        launcher.wait()


class JobItem(pytest.Item):
    """Passes if the test passes on every rank, and the job then ends well."""

    _test: pytest.Function
    fixturenames: list[str]  # pytest-asyncio before 1.2 adds to this list for any marked item

    @classmethod
    def in_place_of(cls, test: pytest.Function) -> "JobItem":
        assert test.parent is not None
        item = cls.from_parent(test.parent, name=test.name, nodeid=test.nodeid)
        item._test, item.fixturenames = test, []
        item.own_markers.extend(test.own_markers)
        item.keywords.update(test.keywords)
        with contextlib.suppress(ValueError):  # reported when it runs
            marker.outlast_job(item, marker.settings_of(test))
        return item

    def reportinfo(self) -> tuple[os.PathLike[str] | str, int | None, str]:
        return self._test.reportinfo()

    def runtest(self) -> None:
        try:
            settings = marker.settings_of(self._test)
        except ValueError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        with tempfile.TemporaryDirectory(prefix="mpiaio-test-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            status = self._launch(settings, folder)
            written = (folder / "output").read_bytes()  # as text, a "\r" would start a line
            output, report = hangs.split_output(written.decode(errors="replace"))
            sys.stdout.write(output)
            verdicts = [json.loads(path.read_text()) for path in folder.glob("verdict-*.json")]
            verdicts.sort(key=lambda verdict: verdict["time"])
            # This comes first: ranks may fail because the launcher is ending their peers.
            if status is None or (status and hangs.kind_of_hang(report)):
                pytest.fail(self._describe_hang(settings, report, folder, verdicts), pytrace=False)
        if report:
            print(report)
        self._judge(settings, status, report or output, verdicts)

    def _launch(self, settings: MarkerSettings, folder: Path) -> int | None:
        (folder / "shared").mkdir()
        classes = [node.name for node in self.listchain() if isinstance(node, pytest.Class)]
        assignment = {
            "function": "::".join([str(self.path), *classes, self._test.originalname]),
            "name": self.name,
            "folder": str(folder),
        }
        environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST_")},
            "MPIAIO_RUNTIME_DIR": str(folder / "run"),
            **{name: str(value) for name, value in (settings.env or {}).items()},
            ASSIGNMENT_VARIABLE: json.dumps(assignment),
        }
        # Naming the host keeps the ranks here inside a Slurm allocation too.
        options = ["--tag-output", "--hosts", "localhost", "-n", str(settings.ranks)]
        options += ["--universe-size", str(processors.count()), "--grace", "1"]
        if settings.timeout < math.inf:
            options += ["--timeout", str(settings.timeout)]
        invocation = self.config.invocation_params
        program = ["-m", "pytest", *map(str, invocation.args)]
        with open(folder / "output", "wb") as output:
            launcher = subprocess.Popen(
                [sys.executable, "-P", "-m", "mpiaiod.launch", *options, *program],
                cwd=invocation.dir,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return _wait(launcher, settings.timeout)

    @staticmethod
    def _describe_hang(
        settings: MarkerSettings, report: str, folder: Path, verdicts: list[dict[str, Any]]
    ) -> str:
        finished = {verdict["rank"] for verdict in verdicts if verdict["outcome"] != "failed"}
        late = [rank for rank in range(settings.ranks) if rank not in finished]
        who = f"rank {', '.join(map(str, late))}" if late else "the job"
        if hangs.kind_of_hang(report) == "deadlock":
            heading = f"deadlock: {who} cannot finish"
        else:
            heading = f"timed out: {who} did not finish in {settings.timeout:g} s"
        stacks = hangs.missing_stacks(report, folder, late or list(range(settings.ranks)))
        return "\n\n".join(filter(None, [heading, report, *stacks]))

    def _judge(
        self,
        settings: MarkerSettings,
        status: int,
        output: str,
        verdicts: list[dict[str, Any]],
    ) -> None:
        def having(outcome: str) -> list[dict[str, Any]]:
            return [verdict for verdict in verdicts if verdict["outcome"] == outcome]

        if failed := having("failed"):
            first, others = failed[0], sorted(verdict["rank"] for verdict in failed[1:])
            text = f"rank {first['rank']} of {settings.ranks} failed:\n\n{first['text']}"
            if others:
                text += f"\n\nRanks that failed after it: {', '.join(map(str, others))}"
            pytest.fail(text, pytrace=False)
        late = sorted(set(range(settings.ranks)) - {verdict["rank"] for verdict in verdicts})
        if status:
            last_line = output.strip().rpartition("\n")[2]
            pytest.fail(f"the job ended with status {status}: {last_line}", pytrace=False)
        if late:
            pytest.fail(f"rank {late[0]} exited without finishing the test", pytrace=False)
        if xfailed := having("xfailed"):
            pytest.xfail(xfailed[0]["text"])
        if skipped := having("skipped"):
            raise pytest.skip.Exception(skipped[0]["text"], _use_item_location=True)
