"""Uploading, describing and deleting datasets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi import Path as InPath

from directsem.schema.recoding import Preview
from directsem_service import annotations, datasets, spec
from directsem_service.context import Id, Owner, Running
from directsem_service.receiving import received
from directsem_service.routes.parameters import JSON, IdempotencyKey, Paging
from directsem_service.views import Dataset, DatasetPage

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])
ColumnName = Annotated[str, InPath(description="The column's name, percent-encoded.")]


@router.post("", status_code=201, response_model=Dataset, openapi_extra=spec.UPLOAD_BODY)
async def create_dataset(
    request: Request,
    service: Running,
    owner: Owner,
    options: Annotated[datasets.UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Any:
    """Store JSON, a raw file, or a form with `file`. The format is decided from the content."""
    async with received(request, may_be_form=True) as body:
        once = body.once(idempotency_key, options.model_dump_json(exclude_defaults=True))
        named = options.model_copy(update={"name": options.name or body.file_name})
        id = await service.offloader.run(owner, datasets.create, owner, body, named, once)
    dataset = await service.offloader.run(owner, datasets.shown, owner, id)
    return JSON(dataset, 201, {"Location": f"{router.prefix}/{id}"})


@router.get("", response_model=DatasetPage)
async def list_datasets(service: Running, owner: Owner, paging: Paging) -> Any:
    """Your datasets, newest first."""
    return JSON(await service.offloader.run(owner, datasets.listed, owner, paging.limit, paging.cursor))


@router.get("/{id}", response_model=Dataset)
async def get_dataset(id: Id, service: Running, owner: Owner) -> Any:
    """Each column's type, label, levels, missing count and range."""
    return JSON(await service.offloader.run(owner, datasets.shown, owner, id))


@router.put("/{id}", response_model=Dataset, openapi_extra=spec.UPLOAD_BODY)
async def read_dataset_again(
    id: Id,
    request: Request,
    service: Running,
    owner: Owner,
    options: Annotated[datasets.QueryOptions, Query()],
) -> Any:
    """Replace the rows by a file's, as a new version. The name, recoding, erasures and tokens stay."""
    async with received(request, may_be_form=True) as body:
        await service.offloader.run(owner, datasets.read_again, owner, id, body, options)
    return await get_dataset(id, service, owner)


@router.patch("/{id}/recoding", response_model=Dataset, openapi_extra=spec.RECODING_BODY)
async def recode_dataset(id: Id, request: Request, service: Running, owner: Owner) -> Any:
    """Keep a recoding with the dataset. It replaces that of each column named, and the filters if given."""
    async with received(request) as body:
        await service.offloader.run(owner, annotations.recode, owner, id, body)
    return await get_dataset(id, service, owner)


@router.post("/{id}/preview", response_model=Preview, openapi_extra=spec.RECODING_BODY)
async def preview_dataset(id: Id, request: Request, service: Running, owner: Owner) -> Any:
    """Each column's range and distribution under this recoding, and what a fit would refuse."""
    async with received(request) as body:
        return JSON(await service.offloader.run(owner, annotations.previewed, owner, id, body))


@router.delete("/{id}", status_code=204)
def delete_dataset(id: Id, service: Running, owner: Owner) -> None:
    """A job that uses the dataset keeps its version until the job is deleted too."""
    service.store.apply("delete_dataset", id=id, owner=owner)


@router.delete("/{id}/columns/{name:path}", response_model=Dataset)
async def erase_column(id: Id, name: ColumnName, service: Running, owner: Owner) -> Any:
    """Erase a column for good, also from the earlier versions that jobs hold."""
    await service.offloader.run(owner, datasets.erase_column, owner, id, name)
    return await get_dataset(id, service, owner)
