"""The one exception that callers need to catch."""


class FlimfuseError(Exception):
    """A refusal. Its message names the cause and, where there is one, the fix."""
