"""A full-text index that knows nothing of what it holds. `memory` fills it and reads it."""
