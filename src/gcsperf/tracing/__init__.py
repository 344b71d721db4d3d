"""From a trace to its critical path, its findings and its shape."""
