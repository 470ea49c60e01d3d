"""Stage one: all the reading. `snapshot.take_snapshot` is the way in."""
