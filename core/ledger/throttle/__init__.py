"""Budgets, the gate, alerts, bypasses and pauses."""
