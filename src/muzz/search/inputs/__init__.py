"""The input half of the search: mutation, comparison solving, trimming, seeds and dictionaries."""
