"""Reads files, database tables and rows into typed DuckDB tables."""
