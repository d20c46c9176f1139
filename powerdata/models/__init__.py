"""Line and instance networks, and their losses."""
