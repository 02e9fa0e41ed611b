"""Embedders: what a model is, and `opening.open_model` and `embedder.load_embedder` to use one."""
