"""PET kinetics on plain arrays, with no files. Times are in minutes from injection.

`docs/library.md` describes this interface, and `__init__.pyi` lists it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
