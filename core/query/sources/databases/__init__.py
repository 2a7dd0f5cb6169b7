"""The databases that run a query where the data is: connections, catalogues and what differs in their SQL."""
