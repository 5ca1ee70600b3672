"""Protection: L-infinity PGD with expectation over transformation (EOT). Start at pipeline.py, then pgd.py."""
