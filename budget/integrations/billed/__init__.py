"""What the provider billed for a call that a framework made.

A framework keeps only part of a response, and drops much that has a price. So each module has a `Receipt`,
which watches one attempt at a time and gives *evidence*: what `read_outcome` reads as it would the response.
"""
