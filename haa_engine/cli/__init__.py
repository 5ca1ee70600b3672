"""The `haa` command."""
