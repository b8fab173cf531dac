"""The two forms of a network: the Program as written, and the Graph that it expands to."""
