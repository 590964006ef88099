"""One worker's search: its batches of runs, and what follows a run that went wrong."""
