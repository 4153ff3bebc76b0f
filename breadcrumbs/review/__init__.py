"""Reviews a change of code by the numbers that it moves: two versions of the code, on the same data."""
