"""`haa benchmark`: protecting and attacking many people under many settings, and tabulating the results."""
