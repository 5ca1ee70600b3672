"""Resumable protection of a directory tree: an interrupted job loses no finished photo. Start at `pipeline`."""
