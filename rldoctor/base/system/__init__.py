"""Child processes, and the folders where rldoctor keeps things."""
