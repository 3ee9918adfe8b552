"""How a program's calls are laid out in memory, for the driver to read."""

#: The most arguments that a kernel takes, and the length of a line of the table.
ARGUMENTS = 15
#: Threads' counters are this many integers apart, so that none share a cache line.
CELL = 16
LINE = 3 + ARGUMENTS
