"""Proves the cause of a red row, by undoing changes until its figure comes back."""
