"""A cross-fitted linear first stage under the trees, for text, embeddings and many levels."""
