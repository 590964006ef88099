"""The test frameworks that muzz understands: how each lists, picks and reports its cases.

Only a framework's command line and its output are used. Those stay the same from release to
release, and do not depend on whether the framework was prebuilt or built from source.
"""
