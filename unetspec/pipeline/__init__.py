"""All that surrounds a network: how images reach it, and what its outputs mean.

Nothing here imports a framework or opens a file. Code that touches pixels is written against
`ArrayOps`, so that it runs wherever the network does.
"""
