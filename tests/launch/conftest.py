"""Stand-ins for the programs that reach other hosts. They stay on this machine."""

import pytest


@pytest.fixture
def rsh(tmp_path):
    """The option for a stand-in for ssh. Its logins have WHERE, and PORT if it was given one."""
    path = tmp_path / "my rsh"
    path.write_text(
        "#!/bin/sh\n"
        '[ "$1" = -p ] && { port=$2; shift 2; }\n'
        '[ "$1" = down ] && { echo "no route to $1" >&2; exit 255; }\n'
        'printf "a login banner\\nand more"; cd /\n'
        'exec env -i PATH=/usr/bin:/bin WHERE="$1" PORT="$port" sh -c "$2"\n'
    )
    path.chmod(0o755)
    return ["--rsh", f"'{path}'"]
