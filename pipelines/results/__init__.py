"""What the jobs return, and how it is written to a folder and read back."""
