"""The two rules: `portable`, whose heart is `samples`, and `timed` for wall time.

`noisy` and `plain` are parts of the second.
"""
