"""`python -m tilewright` is the `tilewright` command."""

import sys

from tilewright._cli.main import main

sys.exit(main())
