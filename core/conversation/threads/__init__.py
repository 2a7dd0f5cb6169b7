"""Channels, threads and messages, and what each agent has been shown."""
