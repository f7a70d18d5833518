"""Quantitative maps from dynamic PET and serial SPECT.

`docs/python.md` describes this interface, and `__init__.pyi` lists it. Each name is imported on first use, so that the
command starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
