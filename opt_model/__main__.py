"""`python -m opt_model` is the `tileproof` command."""

import sys

from opt_model.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
