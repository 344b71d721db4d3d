"""Holds the loops that repeat a measurement: the gate's trials, and each study's."""
