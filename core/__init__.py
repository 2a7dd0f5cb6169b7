"""Rules and state. Nothing here knows of Slack's API or of HTTP."""
