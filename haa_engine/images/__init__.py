"""The in-memory photo, and its geometry, resampling, transforms and visualization. `io` reads and writes files."""
