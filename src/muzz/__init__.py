"""A fuzzer for multithreaded C and C++ programs."""
