"""`Stream`: an opening that waits for depth, then a follower that places each frame."""

from .frames import StreamFrame, StreamState
from .stream import Stream

__all__ = ["Stream", "StreamFrame", "StreamState"]
