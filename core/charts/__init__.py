"""Charts, specified once for Slack and the web."""
