// Included ahead of a whole program, this puts its variables where rerun_main.c can reset them.
#pragma clang section data = "program_data" bss = "program_bss"
