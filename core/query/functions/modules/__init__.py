"""The functions of the catalogue, one Python module for each of its modules."""
