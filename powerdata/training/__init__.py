"""Train, evaluate, predict and validate."""
