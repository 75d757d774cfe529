"""Network sources: `connection` decodes one connection, and `reader` reconnects and paces."""
