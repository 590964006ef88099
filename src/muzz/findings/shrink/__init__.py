"""Makes the input and the schedule of a failing run as simple as it can."""
