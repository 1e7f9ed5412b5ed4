"""Goes on PYTHONPATH, for its `sitecustomize`."""
