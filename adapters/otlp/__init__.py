"""OTLP over HTTP: books the usage in GenAI spans and in Claude Code's request events."""
