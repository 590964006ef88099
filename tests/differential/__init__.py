"""Generated scripts of system and threading calls, run on the kernel and under muzz.

A family of calls is a C file that defines them for `interpreter.c`, and a module with a function
`generate(random)` that yields the lines of a script. `comparing.FAMILIES` lists the families.
"""
