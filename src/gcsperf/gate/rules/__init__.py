"""Holds the rules.

`portable` and `samples` judge portable figures, `timed` and `plain` wall time, and `noisy` peaks.
"""
