"""What people type, see and click in Slack. It parses, calls operations as that person, and renders."""
