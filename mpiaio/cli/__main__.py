import sys

from mpiaio.cli import main

sys.exit(main())
