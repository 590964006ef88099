"""`muzz-cc` and `muzz-c++`, which run during the user's build."""
