"""Score the engine against labelled corpora, and tune its thresholds on them."""
