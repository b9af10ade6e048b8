"""Videos and pictures, and the tracker that turns them into tracks."""
