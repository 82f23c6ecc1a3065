"""`python -m stegwarden`."""

from stegwarden.cli import main

raise SystemExit(main())
