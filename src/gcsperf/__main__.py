import sys

from gcsperf.cli import main

sys.exit(main())
