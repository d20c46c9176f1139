"""Which of a shot's line labels look wrong, by the photo and by a model that never saw it."""
