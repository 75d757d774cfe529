"""The phone inventory. `streamseg.annotations` reads and writes annotation files."""
