"""Turns the pickles that held objects as they stood in memory into plain data.

The first release pickled everything that way, and the second its steps. `gone.py` lets such a pickle load,
with a record in place of each object whose class is gone. The other modules turn the records into the data
that a later release pickles, which then opens like any other. Only this package knows the old layouts.
"""
