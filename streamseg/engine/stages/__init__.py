"""The stages, which derive scores from posteriors, and the Ward clustering that two use."""
