"""Builds the compiled core, and installs daemon/ as mpiaiod. The rest is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        extra_compile_args=["-O3", "-g0", "-fno-plt", "-fvisibility=hidden"],
    )
    for source in sorted(Path("mpiaio").rglob("*.pyx"))
]

setup(
    packages=[
        *find_packages(include=["mpiaio", "mpiaio.*"]),
        "mpiaiod",
        *(f"mpiaiod.{name}" for name in find_packages("daemon")),
    ],
    package_dir={"mpiaio": "mpiaio", "mpiaiod": "daemon"},
    package_data={"": ["py.typed", "*.pyi"]},
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,  # the interpreter has faster calls for plain builtins
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
