import sys

from mpiaiod.launch import main

sys.exit(main())
