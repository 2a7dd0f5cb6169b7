"""What waits to be sent to Slack."""
