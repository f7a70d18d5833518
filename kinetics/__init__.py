"""PET mathematics: numbers in, numbers out. Times are in minutes from injection."""
