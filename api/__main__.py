"""`python -m tildefit`."""

import sys

from tildefit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
