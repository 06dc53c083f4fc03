"""`python -m rawspider`."""

from rawspider.cli import main

raise SystemExit(main())
