"""A whole server: its start-up, and the parts that it is made of."""
