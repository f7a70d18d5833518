"""Quantitative maps from dynamic PET and serial SPECT.

`docs/python.md` describes this interface, and `__init__.pyi` lists it. Each name is imported on first use, and so is
the loader itself, since the command cannot handle Ctrl-C until this module has run.
"""


def __getattr__(name: str) -> object:
    import lazy_loader

    find, listed, public = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=find, __dir__=listed, __all__=public)
    return public if name == "__all__" else find(name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
