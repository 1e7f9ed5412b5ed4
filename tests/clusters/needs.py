"""Skipping a test that needs a program or a privilege which this machine lacks."""

import glob
import os
import shutil
import subprocess

from launching import BIN
from mpi_checks import unavailable

PATH = f"{BIN}:{os.environ['PATH']}:/usr/sbin:/sbin"


def need_programs(*names, path=PATH):
    if missing := [name for name in names if not shutil.which(name, path=path)]:
        unavailable(f"it needs {', '.join(missing)}: see .ci/install-packages")


def need_root():
    if os.geteuid() != 0:
        unavailable("it needs root")


def need_namespaces(*programs):
    """In a container, even root may be unable to make them."""
    need_root()
    need_programs("unshare", *programs)
    trial = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if subprocess.run(trial, env={"PATH": PATH}).returncode:
        unavailable("it needs the privilege to make namespaces")


def need_libpmix():
    """Returns the folder of its headers."""
    if not (found := glob.glob("/usr/lib/*/pmix2/include")):
        unavailable("it needs libpmix-dev: see .ci/install-packages")
    return found[0]
