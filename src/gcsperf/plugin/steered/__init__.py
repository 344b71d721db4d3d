"""What a pytest does when a study has started it: take turns, grow its tests, or try settings."""
