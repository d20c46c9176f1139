"""Scene groups, filters, statistics and verdicts."""
