"""Code derived from the operation registry by `make generate`."""
