"""Models, photos and hosts for the tests."""
