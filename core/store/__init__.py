"""The database: one writer with group commit, on SQLite or PostgreSQL."""
