"""One module for each form of `muzz report`."""
