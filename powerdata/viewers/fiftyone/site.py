"""The part of FiftyOne's web server that a review offers, under a secret path. Only the App's process imports this."""

import asyncio
import json
import secrets
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import fiftyone.core.json
import fiftyone.core.stages
from bson import ObjectId
from fiftyone.server import app as theirs
from fiftyone.server import tags as their_tags
from fiftyone.server import utils as their_utils
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from powerdata.errors import PowerdataError
from powerdata.viewers.fiftyone.media import Media
from powerdata.viewers.fiftyone.tags import NoTags, TagStore
from powerdata.viewers.processes import LOOPBACK

_STATIC = Path(theirs.__file__).with_name("static")
# FiftyOne's other routes edit samples, run plugins or read files.
_KEPT_ROUTES = {"/graphql", "/events", "/features", "/fiftyone", "/tagging", "/values"}
# Its other stages copy samples, as patches do, or show values that are not theirs.
_KEPT_STAGES = {
    f"fiftyone.core.stages.{name}"
    for names in (
        "Exclude ExcludeBy ExcludeFields ExcludeLabels Exists FilterField FilterLabels Limit LimitLabels",
        "Match MatchLabels MatchTags Select SelectBy SelectFields SelectLabels Shuffle Skip SortBy Take",
    )
    for name in names.split()
}
_NO_SECRET = "Open the whole address that `powerdata review` printed. Each review has a new one."
_NO_EDITS = "A review changes nothing but tags. To correct labels, tag the shot `relabel` and run `powerdata annotate`."


class Site:
    """The ASGI application. It answers only below `home`'s first part, which is the secret."""

    def __init__(self, name: str, media: Media, tags: TagStore | NoTags) -> None:
        self.name, self.media, self.tags = name, media, tags
        self.secret = secrets.token_hex(16)
        self.home = f"/{self.secret}/datasets/{name}"
        _limit_stages()
        routes = [
            Route("/", lambda _: RedirectResponse(self.home)),
            Route("/datasets/{name}", self._page),
            Mount("/datasets/assets", StaticFiles(directory=_STATIC / "assets")),
            Route("/media", self._picture),
            Route("/tag", self._tag, methods=["POST"]),
            Route("/news", lambda _: JSONResponse({"revision": tags.revision, "notices": tags.notices})),
            Route("/plugins", lambda _: JSONResponse({"plugins": []})),
            Route("/operators", lambda _: JSONResponse({"operators": [], "errors": []}), methods=["POST"]),
            Route("/operators/resolve-placements", lambda _: JSONResponse({"placements": []}), methods=["POST"]),
            *(route for route in theirs.app.routes if route.path in _KEPT_ROUTES),
            Mount("/", PlainTextResponse(_NO_EDITS, 403)),
        ]
        local = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
        self._app = Starlette(routes=[Mount(f"/{self.secret}", routes=routes)], middleware=[local])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self._app
        if scope["type"] != "lifespan":
            given = scope["path"].removeprefix("/").partition("/")[0]
            if not secrets.compare_digest(given.encode(), self.secret.encode()):
                answer = PlainTextResponse(_NO_SECRET, 403)
        await answer(scope, receive, send)

    def _page(self, request: Request) -> Response:
        if request.path_params["name"] != self.name:
            return RedirectResponse(self.home)
        style, script = (resources.files(__package__).joinpath(f"page.{kind}").read_text() for kind in ("css", "js"))
        script = f"window.closeUps = {json.dumps(fiftyone.load_dataset(self.name).info['close_ups'])};\n{script}"
        page = (_STATIC / "index.html").read_text("utf-8")
        page = page.replace("</body>", f"<style>{style}</style><script>{script}</script></body>")
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    def _picture(self, request: Request) -> Response:
        read = self.media.pictures.get(request.query_params.get("filepath", ""))
        if read is None:
            return PlainTextResponse("This is no picture of the dataset.", 404)
        content = read()
        kind = "image/png" if content.startswith(b"\x89PNG") else "image/jpeg"
        return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=86400"})

    async def _tag(self, request: Request) -> Response:
        """Store a change of tags before answering. Whatever was selected, a tag is its shot's."""
        asked = their_utils.json.loads(await request.body())
        try:
            samples = await self._selected(asked)
            if asked.get("changes"):
                await asyncio.to_thread(self.tags.change, samples, asked["changes"])
        except (PowerdataError, OSError) as error:
            return PlainTextResponse(f"Nothing was stored. {error}", 409)
        # While a sample is open, the App redraws only the samples in the answer.
        redrawn = self.tags.samples_of_same_shots(samples) if asked.get("modal") else []
        return JSONResponse({"samples": fiftyone.core.json.stringify(redrawn), "revision": self.tags.revision})

    async def _selected(self, asked: Mapping[str, Any]) -> list[ObjectId]:
        """Return the ids of the samples that a tag request means, or raise an error if the App would tag others."""
        if asked["dataset"] != self.name:
            raise PowerdataError("This is not the dataset under review.")
        if asked.get("modal") and not asked.get("sample_ids"):
            # While some of its labels are hidden the App does not name the opened sample, and would tag them all.
            raise PowerdataError("Show the hidden labels first.")
        if asked.get("modal") and asked.get("opened") not in (None, *asked["sample_ids"]):
            # Even in an opened sample, the App tags those that are selected in the grid behind it.
            raise PowerdataError("Other samples are selected, and not this one. Close it and clear the selection.")
        view = await their_tags.get_tag_view(
            self.name,
            stages=asked.get("view"),
            filters=asked.get("filters"),
            extended_stages=asked.get("extended"),
            sample_ids=asked.get("sample_ids"),
        )
        return list(await asyncio.to_thread(view.values, "_id"))


def _limit_stages() -> None:
    """Offer and accept only the kept view stages. FiftyOne would call whatever Python class a request names."""
    offered = fiftyone.core.stages._STAGES
    offered[:] = [stage for stage in offered if f"{stage.__module__}.{stage.__name__}" in _KEPT_STAGES]
    stage_class = fiftyone.core.stages.ViewStage
    make = stage_class._from_dict

    def make_kept(stage: Mapping[str, Any]) -> Any:
        if stage["_cls"] not in _KEPT_STAGES:
            raise PowerdataError(f"A review does not offer {stage['_cls'].rpartition('.')[2]}: tags go on shots.")
        return make(stage)

    stage_class._from_dict = staticmethod(make_kept)
