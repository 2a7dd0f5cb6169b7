"""What every other layer builds on: errors, time, callers, config and units."""
