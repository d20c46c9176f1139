"""The safety-monitoring service."""
