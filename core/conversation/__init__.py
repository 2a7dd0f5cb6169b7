"""Threads, the inbox that each agent reads, and the outbox that is sent to Slack."""
