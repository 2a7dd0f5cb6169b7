"""Times Towline beside its peers, and beside itself on large inputs: `make bench`."""
