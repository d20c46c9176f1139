"""Ways to look at a dataset: the report, FiftyOne and Labelme."""
