"""The HTTP front: Cloud Storage's JSON and XML APIs."""
