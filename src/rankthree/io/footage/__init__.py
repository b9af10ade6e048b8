"""Videos and pictures as frames, their masks, and `track_video`."""
