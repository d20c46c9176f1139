"""Training, scoring and using the reference models."""
