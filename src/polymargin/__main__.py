"""`python -m polymargin` is the same as `polymargin`."""

from polymargin.cli import main

main()
