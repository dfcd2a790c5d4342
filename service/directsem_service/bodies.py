"""Request bodies: the engine's requests, with where the data come from and whom to tell."""

from typing import Any, Self

from pydantic import Field, HttpUrl, SkipValidation, model_validator

from directsem.errors import DirectSEMError, listing
from directsem.schema.base import Strict
from directsem.schema.model import ModelSpec
from directsem.schema.request import (
    CompareRequest,
    DataAnalysis,
    FitRequest,
    InvarianceRequest,
    ModelOptions,
    StudyRequest,
)
from directsem_service.parsing import validated

Cell = float | str | bool | None


class Webhook(Strict):
    """Where to announce that the job has ended."""

    url: HttpUrl
    secret: str | None = Field(
        None, pattern=r"^whsec_([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
    )
    """The signing key: `whsec_`, then 24 to 64 bytes in base64. If left out, the job shows a new one."""


class Named(Strict):
    name: str | None = Field(None, max_length=255)
    """What History and the report call the job."""


class Announced(Named):
    webhook: Webhook | None = None


class DataJob(Announced, DataAnalysis):
    dataset_id: str | None = Field(None, max_length=100)
    """A stored dataset. The job keeps the version that is current now."""
    data: SkipValidation[dict[str, list[Cell]] | list[dict[str, Cell]] | None] = None
    """Columns by name, or a list of rows. `null` is missing."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = [name for name in ("dataset_id", "data", "moments") if getattr(self, name) is not None]
        if len(given) != 1:
            found = listing(given) or "none"
            raise ValueError(
                f"Give exactly one of 'dataset_id', 'data' and 'moments'; this request has {found}"
            )
        return self


class FitJob(DataJob, FitRequest):
    """Fit one model with one estimator."""


class CompareJob(DataJob, CompareRequest):
    """Compare several estimators of one model, or several models, on the same rows."""

    model: str | ModelSpec = ""
    """lavaan syntax, or the same as JSON. It goes with `estimators`."""


class InvarianceJob(DataJob, InvarianceRequest):
    """Test whether a scale measures alike across groups or waves."""


class StudyJob(Announced, StudyRequest):
    """Fit many simulated samples."""

    population: str | ModelSpec | None = None  # type: ignore[assignment]
    """A model with a value on every loading and path."""
    population_job_id: str | None = Field(None, max_length=100)
    """Instead of `population`: a finished fit, whose estimates are taken as the truth."""

    @model_validator(mode="after")
    def _has_one_population(self) -> Self:
        if (self.population is None) == (self.population_job_id is None):
            raise ValueError("Give exactly one of 'population' and 'population_job_id'")
        return self


class CheckBody(ModelOptions):
    """A model to explain, with the options that decide its meaning."""

    model: str | ModelSpec
    """lavaan syntax, or the same as JSON."""
    columns: list[str] | None = None
    """The data's names. A variable that is not among them is refused, as a job would refuse it."""
    population: bool = False
    """Check it as a study's population, and explain the model that such a study fits by default."""
    standardized: bool = False
    """For a population, as in a study."""


JobBody = FitJob | CompareJob | InvarianceJob | StudyJob
JOB_BODIES: dict[str, type[JobBody]] = {
    "fit": FitJob,
    "compare": CompareJob,
    "invariance": InvarianceJob,
    "simulate": StudyJob,
}
SERVICE_FIELDS = {"name", "dataset_id", "data", "webhook", "population_job_id"}


def job_body(fields: dict[str, Any]) -> JobBody:
    kind = fields.get("kind", "fit")
    if not isinstance(kind, str) or kind not in JOB_BODIES:
        raise DirectSEMError("invalid_request", f"'kind' must be one of {listing(JOB_BODIES)}.")
    return validated(JOB_BODIES[kind], fields | {"kind": kind})
