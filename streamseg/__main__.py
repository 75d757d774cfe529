"""The entry point of `python -m streamseg`."""

from streamseg.cli.app import main

main()
