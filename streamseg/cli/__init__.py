"""The command line, which only parses arguments and prints results.

A command's docstring is its help text. Each command imports its implementation when it runs, so
that `--help` and shell completion load neither NumPy nor the engine.
"""
