"""The ways in and out other than Slack."""
