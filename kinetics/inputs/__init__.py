"""The input function, and its builders from arterial samples and from a reference region."""
