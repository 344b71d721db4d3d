"""One file for each rule that a figure can declare."""
