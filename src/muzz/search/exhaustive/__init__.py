"""The exhaustive search: one run for each order of a program's conflicting steps.

It is source-set dynamic partial-order reduction with sleep sets (Abdulla et al., JACM 2017). That
holds whatever the order in which branches are taken, so they can go in batches and to any worker.
"""
