"""Line segmentation: how its models are trained, what they take from the labels, and how they predict."""
