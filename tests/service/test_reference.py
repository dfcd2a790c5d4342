import pytest
from tests.reference_cases import CASES, check, load, needs_shared


@needs_shared
@pytest.mark.parametrize("name", CASES)
def test_a_reference_case_agrees_over_http(client, name):
    request, columns = load(name)
    check(name, client.run(request | {"dataset_id": client.upload(columns)})["result"])
