"""Batch processing of recordings: find them, run a job on each, and store the results.

`segmentation` and `summaries` are the entry points. `discovery` lists the recordings, and `runner`
applies a job to them on `workers`. `resume` decides which stored results can be reused.
"""
