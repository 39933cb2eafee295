"""`python -m drmg` is the `drmg` command."""

from drmg.cli import main

raise SystemExit(main())
