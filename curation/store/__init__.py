"""What runs keep on disk for later runs: embeddings, content hashes and search results."""
