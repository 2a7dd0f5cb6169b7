"""The checks of `towline doctor`."""
