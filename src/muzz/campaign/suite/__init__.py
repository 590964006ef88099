"""`muzz test`: lists the tests that a project already has, and gives each a search of its own."""
