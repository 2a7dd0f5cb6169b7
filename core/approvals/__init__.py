"""What an agent needs from a person: a permission, or the answer to a question."""
