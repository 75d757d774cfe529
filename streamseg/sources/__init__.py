"""Audio input: files, pipes, microphones and URLs.

There are two entry points:

- `file.open_audio` opens a file or a pipe as an `AudioStream` of mono arrays. `wav` and
  `uncompressed` decode PCM, and `ffmpeg` decodes everything else.
- `readers.create_reader` opens any source as timed `AudioBlock`s, for the daemon and for sending.
  `playback` paces a file. `microphone` and `url` extend `live`, which reopens a failed source and
  measures the lost audio with a `clock`.
"""
