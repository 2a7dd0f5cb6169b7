"""The Slack app: events, commands, buttons, views and the outbox sender."""
