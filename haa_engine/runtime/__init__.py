"""The lowest layer: errors, settings, devices, memory planning, processes, progress and the file system."""
