"""Writes the SDKs' derived code and the reference page from the OpenAPI document: `make generate`."""
