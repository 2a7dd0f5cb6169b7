"""The server's side of queries: operations, the engine's process, stored results and schedules."""
