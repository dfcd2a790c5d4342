"""A finished job's numbers as CSV."""

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from directsem_service import exports
from directsem_service.context import Finished

router = APIRouter(prefix="/v1/jobs/{id}", tags=["Exports"])


class CSV(StreamingResponse):
    media_type = "text/csv"


def _attachment(job: Finished, name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}-{job.id}.csv"'}


@router.get("/parameters.csv", response_class=CSV)
def export_parameters(job: Finished) -> CSV:
    """The parameter table; for a comparison, one for each estimator; for a study, its summary."""
    return CSV([exports.parameters_csv(job.result)], headers=_attachment(job, "parameters"))


@router.get("/draws.csv", response_class=CSV)
def export_draws(job: Finished) -> CSV:
    """A row for each bootstrap draw. A failed draw's cells are empty."""
    return CSV(exports.draws_csv(job), headers=_attachment(job, "draws"))


@router.get("/scores.csv", response_class=CSV)
def export_scores(job: Finished) -> CSV:
    """Factor scores, a row for each row of the data. Those of a row that was left out are empty."""
    return CSV(exports.scores_csv(job), headers=_attachment(job, "scores"))
