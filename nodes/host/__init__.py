"""The interface to the running ComfyUI: its queue, directories, device, progress bar and node summaries."""
