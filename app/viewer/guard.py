"""Keeping other web pages away from the rig and the data."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**23
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Answers only requests that name a loopback host, and that no other site made."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(scope, Headers(scope=scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, marked)


def _refusal(scope: Scope, headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):  # any port, for SSH tunnels
        return "The viewer answers only as 127.0.0.1 or localhost."
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and scope["path"] != "/"
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Other pages may not use the viewer."
    if scope["method"] not in ("GET", "HEAD"):
        if headers.get("content-type") != "application/json":  # which no form can send
            return "The viewer takes only JSON."
        if (
            not re.fullmatch(r"\d{1,9}", length := headers.get("content-length", ""))
            or int(length) > MAX_BODY_BYTES
        ):
            return f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes."
    return None
