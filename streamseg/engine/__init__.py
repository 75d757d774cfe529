"""The signal path: samples in, boundaries out. It uses no files, sockets, clocks or threads.

    samples -> downmix -> preprocessing -> front end -> stages -> decoder -> boundaries
                                           posteriors   scores

`streamseg.model` reads the weights and parameters that these parts are built from, and
`streamseg.segmenter` joins them for one stream.
"""
