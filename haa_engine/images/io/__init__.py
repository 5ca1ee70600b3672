"""Finding, decoding and encoding photo files, with their color descriptions and metadata."""
