"""The engine's version. A node pack has no installed metadata to query, so a test compares this with pyproject.toml."""

VERSION = "0.5.0"
