"""`python -m eml` is the `eml` command."""

from eml.cli import main

main()
