"""The HTTP routes that the scripts in web/ call."""
