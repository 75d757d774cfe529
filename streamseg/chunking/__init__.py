"""Splitting of speech into chunks for a speech recognizer.

`chunker` combines a segmenter with a splitter, `splitter` decides when a chunk is complete,
`cut_selection` chooses where to cut a long utterance, and `buffer` stores the audio meanwhile.
"""
