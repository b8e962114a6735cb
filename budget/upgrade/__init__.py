"""Turns the pickles that held objects as they stood in memory into plain data.

The first release pickled everything that way, and the second its steps. `gone.py` lets such a pickle load,
with a record in place of each object whose class is gone. The other modules turn the records into the data
that a later release pickles, which then opens like any other. Only this package knows the old layouts.

The conversions work on plain data and on the parts, whose names the stored formats fix. What they need of
today's accounting they ask through `today.py`, in version 1 data, so a change to its classes reaches none.
"""
