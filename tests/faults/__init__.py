"""A seeded harness that breaks real servers, then checks what they promised. See docs/reliability.md."""
