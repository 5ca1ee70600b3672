"""Evaluating a protection by attacking the clean and the protected photos alike. Start at `pipeline.py`."""
