"""The one exception that callers need to catch."""


class FlimfuseError(Exception):
    """A refusal. Its message names the cause and, where there is one, the fix."""


class UnfitData(FlimfuseError):
    """Counts that no lifetime can be fitted to as they are. A stream flags the frame and goes on."""


def describe(error: Exception) -> str:
    """A refusal's own message; for any other error, its type as well."""
    return str(error) if isinstance(error, FlimfuseError) else repr(error)
