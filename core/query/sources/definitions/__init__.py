"""Config that is made from what a team already has: an Apache Ossie file, or a database's own catalogue."""
