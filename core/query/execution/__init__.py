"""From a plan to its answer and hashes."""
