"""Finding how one image lies against another, and moving values between grids."""
