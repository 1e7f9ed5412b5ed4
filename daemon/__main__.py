import sys

from mpiaiod.main import main

sys.exit(main())
