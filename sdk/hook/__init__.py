"""`towline-hook`. It starts twice for each tool call of an agent, so it imports as little as it can."""
