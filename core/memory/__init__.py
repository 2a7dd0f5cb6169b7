"""What the team has settled: search over its history, and its decisions."""
