"""A local stand-in for Slack, which Bolt and slack_sdk talk to unmodified. See docs/reference/sandbox.md."""
