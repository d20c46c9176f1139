"""The process behind `review`: the FiftyOne App, its database, and what ties both to a dataset."""
