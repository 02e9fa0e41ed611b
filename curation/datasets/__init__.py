"""From a path to embeddings: reading, cropping and embedding one source or reference."""
