"""Running commands on a test's cluster."""

import os
import subprocess
import textwrap
from pathlib import Path

from clusters.needs import PATH
from launching import Running


class Cluster:
    """Runs commands on its first host, in `folder`, which all its hosts see."""

    def __init__(self, folder, prefix=(), **variables):
        self.folder = folder
        self.prefix = prefix
        self.environment = os.environ | {"PATH": PATH, **variables}
        self.started = []

    def script(self, text):
        path = self.folder / f"script{len(list(self.folder.glob('script*.py')))}.py"
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, *command):
        options = {"cwd": self.folder, "env": self.environment, "stdin": subprocess.PIPE}
        self.started.append(Running([*self.prefix, *command], **options))
        return self.started[-1]

    def run(self, *command, timeout=60):
        return self.start(*command).finish(timeout=timeout)

    def is_running(self, script):
        """Whether any process has that script as an argument."""
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if bytes(script) in path.read_bytes().split(b"\0"):
                    return True
            except OSError:
                pass
        return False

    def close(self):
        for process in self.started:
            process.close()
