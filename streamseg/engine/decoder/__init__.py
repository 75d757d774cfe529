"""From scores to boundaries. docs/internals/decoder.md gives the state tables."""
