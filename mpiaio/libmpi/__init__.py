"""The C and Fortran interfaces. See docs/design/libmpi.md.

The build and the compiler wrappers import this package, so importing it loads nothing else.
"""

import os

# What the build generates from calls.txt: the headers, the libraries, and the module `calls`.
BUILT = os.path.join(os.path.dirname(__file__), "built")
INCLUDE = os.path.join(BUILT, "include")
LIB = os.path.join(BUILT, "lib")
