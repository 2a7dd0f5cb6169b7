"""The towline command, and the one place that wires a server together."""
