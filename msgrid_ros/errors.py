"""The one exception that users are meant to see."""


class MsgridError(ValueError):
    """Bad input or a bad setting. The message names the cause, and is shown without a traceback."""
