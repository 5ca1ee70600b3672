"""The files that models.json lists: their entries, their location on disk, and their download."""
