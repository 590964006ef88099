"""The schedule half of the search: what is known about sharing, and plans that use it."""
