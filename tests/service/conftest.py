import pytest
from tests.service.surveys import LONG_ROWS, answers


@pytest.fixture(scope="session")
def large_answers():
    return answers(LONG_ROWS)


@pytest.fixture(scope="session")
def large_dataset(client, large_answers):
    return client.upload(large_answers)
