"""Decoding of compressed audio and video with FFmpeg, through PyAV.

A recording passes through four modules:

    recording   supplies its bytes, and checks that they were complete
    container   opens them, and selects the track and the time origin
    frames      decodes packets to frames with times, skipping corrupt packets
    timeline    converts the frames to float32, and aligns them with their times

URL sources share the track selection and the timeline.
"""
