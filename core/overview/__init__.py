"""What people look at: the overview, statistics, the timeline and the audit log."""
