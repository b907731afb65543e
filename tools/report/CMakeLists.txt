# The reader and its tool.
