"""The FastAPI application."""

import asyncio
import gc
import json
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from ipaddress import ip_address

import redis
import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from fastapi_swagger import patch_fastapi

from directsem_service import helpers, problems, spec, usage
from directsem_service.context import Service
from directsem_service.gate import Gate
from directsem_service.routes import datasets, exports, jobs, models, operations, reports, rows
from directsem_service.settings import Settings
from directsem_service.web import routes as web
from directsem_worker.housekeeping import keep_house
from directsem_worker.work import RELEASE

THREADS = 32


async def _publish_limits(service: Service) -> None:
    with suppress(redis.RedisError):
        await asyncio.to_thread(usage.publish_limits, service.store)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    # The default is a few threads, which a few slow requests could keep from all the others.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    await service.offloader.prepare()
    chores = (service.watcher.listen(), keep_house(service.store, service.waker), _publish_limits(service))
    tasks = [asyncio.create_task(chore) for chore in chores]
    yield
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def create_app() -> FastAPI:
    """The routes alone. `serve_api` gives them a service to act on."""
    app = FastAPI(
        title="DirectSEM",
        version=RELEASE,
        summary="Structural equation models by direct, non-iterative methods.",
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(problems.HANDLED, problems.handle),
        responses={
            "4XX": problems.documented("The request is refused. `detail` names the cause and the remedy."),
            503: problems.documented("A part of the service is away. Try again after `Retry-After`."),
            507: problems.documented("The server's storage is nearly full."),
        },
    )
    for module in (jobs, exports, reports, datasets, rows, models, operations, web):
        app.include_router(module.router)
    app.mount("/manual", StaticFiles(directory=web.MANUAL, html=True, check_dir=False))
    patch_fastapi(app, redirect_from_root_to_docs=False, swagger_ui_parameters={"validatorUrl": None})
    generate = app.openapi
    app.openapi = cache(lambda: spec.complete(generate()))  # type: ignore[method-assign]
    return app


def serve_api(settings: Settings, listener: socket.socket) -> None:
    app = create_app()
    # Otherwise the collector walks every imported module now and then, and requests wait for it.
    gc.freeze()
    loopback = ip_address(listener.getsockname()[0]).is_loopback
    app.state.service = Service(settings, helpers.start_nursery(settings, listener), loopback=loopback)
    app.add_middleware(Gate, service=app.state.service)
    # An access log would hold query strings, which can hold values from the data.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, proxy_headers=False, ws="none", timeout_graceful_shutdown=2
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=2, ensure_ascii=False))
