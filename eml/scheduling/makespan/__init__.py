"""Searches and bounds for the makespan alone, in machine shops and in projects."""
