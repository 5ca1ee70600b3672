"""Protection and verification end to end, on a tiny bundled model that accepts only its own sample photos."""
