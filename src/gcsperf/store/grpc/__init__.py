"""The gRPC front: the calls on objects that Python's clients and tensorstore make, and on folders.

The classes of its messages come with gcsfs. They take most of a second to import, so each
service's module is imported at the first call to it.
"""
