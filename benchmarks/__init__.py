"""Seeded benchmarks of eml beside its peers. Run `python -m benchmarks --help`."""
