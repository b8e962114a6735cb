"""What to do about a request that is too large: the guard, clearing, and reading overflow errors."""
