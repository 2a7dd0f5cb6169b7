"""What waits for each agent, and who may put it there."""
