"""Tasks: work that exactly one agent takes."""
