"""Code shared by the node classes: schemas, model selection, tensor conversion and per-image state."""
