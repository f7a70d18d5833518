"""The command line and the Python functions. Both are made from the jobs' options."""
