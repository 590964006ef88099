"""What to run next: the corpus, selection, mutation and schedule plans."""
