"""The journal, the sums that index it, and what is read from them."""
