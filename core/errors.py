"""The one exception that callers need to catch."""


class FlimfuseError(Exception):
    """A refusal. Its message names the cause and, where there is one, the fix."""


class UnfitData(FlimfuseError):
    """Counts that no lifetime can be fitted to as they are. A stream flags the frame and goes on."""


def describe(error: Exception) -> str:
    """A refusal's own message, or the system's; for any other error, its type as well."""
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    return str(error) if isinstance(error, FlimfuseError) else repr(error)
