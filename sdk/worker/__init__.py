"""`towline work`: takes tasks, and runs an agent or a plain program for each."""
