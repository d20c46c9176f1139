"""Sources plus a recipe make a dataset: read, curate, split, plan, render, commit."""
