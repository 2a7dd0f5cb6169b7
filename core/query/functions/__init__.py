"""The catalogue of computations: an allow-list of library functions with typed, bounded arguments."""
