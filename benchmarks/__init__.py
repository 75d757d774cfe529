"""Benchmarks. Run one as `python -m benchmarks.NAME` from the repository root.

Each module prints Markdown tables to stdout. `benchmarks.support` holds the code that they share.
"""
