"""What the commands for spend, the ledger and budgets share."""
