"""What the Slack commands and buttons remember between one request and the next."""
