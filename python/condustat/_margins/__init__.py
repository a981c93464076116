"""What z does to the level and scale of each column of y, and y without it."""
