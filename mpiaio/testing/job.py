"""A marked test, as the user's own pytest runs it: one launch."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pytest

from mpiaio.testing import marker
from mpiaio.testing.marker import MarkerSettings

ASSIGNMENT_VARIABLE = "MPIAIO_TEST"


def _wait(launcher: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Its status, or None if it was late, in which case the ranks have printed their stacks."""
    try:
        return launcher.wait(timeout)
    except subprocess.TimeoutExpired:
        launcher.send_signal(signal.SIGUSR1)
        time.sleep(0.5)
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

    @classmethod
    def in_place_of(cls, test: pytest.Function) -> "JobItem":
        assert test.parent is not None
        item = cls.from_parent(test.parent, name=test.name, nodeid=test.nodeid)
        item._test = test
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
            output = (folder / "output").read_text(errors="replace")
            verdicts = [json.loads(path.read_text()) for path in folder.glob("verdict-*.json")]
        sys.stdout.write(output)
        self._judge(settings, status, output, sorted(verdicts, key=lambda v: v["time"]))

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
        options += ["--universe-size", str(len(os.sched_getaffinity(0))), "--grace", "1"]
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

    def _judge(
        self,
        settings: MarkerSettings,
        status: int | None,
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
        if status is None:
            who = f"rank {', '.join(map(str, late))}" if late else "the job"
            pytest.fail(f"timed out: {who} did not finish in {settings.timeout:g} s", pytrace=False)
        if status:
            last_line = output.strip().rpartition("\n")[2]
            pytest.fail(f"the job ended with status {status}: {last_line}", pytrace=False)
        if late:
            pytest.fail(f"rank {late[0]} exited without finishing the test", pytrace=False)
        if xfailed := having("xfailed"):
            pytest.xfail(xfailed[0]["text"])
        if skipped := having("skipped"):
            raise pytest.skip.Exception(skipped[0]["text"], _use_item_location=True)
