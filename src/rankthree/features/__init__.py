"""From pictures to tracks: features are followed where frames are close, and matched where they are not."""
