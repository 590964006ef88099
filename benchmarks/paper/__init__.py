"""The MUZZ paper's evaluation."""
