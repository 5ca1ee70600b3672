"""Readers of model file formats. None of them uses the network or executes code from a file."""
