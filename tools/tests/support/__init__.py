"""What the tests of tools/ and of recipes-tests/ share."""
