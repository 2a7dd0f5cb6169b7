"""What runs beside an agent. It speaks HTTP and imports nothing of the server."""
