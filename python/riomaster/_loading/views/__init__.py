"""Filters, packed rows and batches by length, each of which needs a number for every record."""
