"""`rolling`: a functional over a trailing window at each row of a series."""
