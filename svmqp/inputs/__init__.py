"""Check what the caller passes in: points, labels and parameters."""
