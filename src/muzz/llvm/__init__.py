"""Finding clang, and a thin typed layer over its libLLVM."""
