"""Who is calling: tokens, agents and their states, and dashboard sessions."""
