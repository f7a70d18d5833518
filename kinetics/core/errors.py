"""How the mathematics refuses data."""


class ModelError(ValueError):
    """The data cannot support the model.

    Parameters
    ----------
    problem : str
        The cause and the way out, in plain sentences.
    *settings : str
        The names of settings that could help, such as ``"t_star"``. A job adds them to the message as its options.
    """

    def __init__(self, problem: str, *settings: str) -> None:
        super().__init__(problem, *settings)
        self.problem, self.settings = problem, settings

    def __str__(self) -> str:
        return self.problem
