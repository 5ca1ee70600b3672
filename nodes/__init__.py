"""ComfyUI nodes: schemas and tensor conversion on top of the engine.

Engine modules that load diffusers, transformers or insightface are imported inside `execute`, to keep ComfyUI's
startup fast.
"""
