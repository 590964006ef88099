"""A campaign: the search loop, the folder that stores its results, and the workers that run it."""
