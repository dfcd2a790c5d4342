"""Survey platforms post to a dataset. The answers are made up, in the platforms' own layouts."""

import base64
import hmac
import json

import pytest
from tests.service.harness import Client, problem
from tests.service.surveys import answers

from directsem_service import embedded
from directsem_worker import tables, tails
from directsem_worker.settings import WorkerSettings


def kobo(number, **given):
    uuid = f"2356cbbe-c1fd-414d-85c8-{number:012d}"
    return {
        "_id": 4700 + number,
        "formhub/uuid": "189436bb09a54957bfcc798e338b54d6",
        "start": "2027-01-05T16:13:38.527+02:00",
        "username": "enumerator_7",
        "deviceid": "collect:pEo4VhQl",
        "about/What_is_your_name": "Private Person",
        "about/home": "-1.932914 30.078211 1421 5",
        **given,
        "__version__": "veGcULpqP6JN",
        "meta/instanceID": f"uuid:{uuid}",
        "_xform_id_string": "ajXVJpBkTD5t",
        "_uuid": uuid,
        "_attachments": [{"download_url": "https://kobo.example/photo.jpg", "mimetype": "image/jpeg"}],
        "_status": "submitted_via_web",
        "_geolocation": [-1.932914, 30.078211],
        "_submission_time": "2027-01-05T14:15:44",
        "_tags": [],
        "_notes": [],
        "_validation_status": {},
        "_submitted_by": "enumerator_7",
    }


QUESTIONS = {
    "q1": ("I trust it", "opinion_scale", "number"),
    "q2": ("Which do you use?", "multiple_choice", "choices"),
    "q3": ("How often?", "multiple_choice", "choice"),
    "q4": ("Would you return?", "yes_no", "boolean"),
    "q5": ("Where can we write?", "email", "email"),
    "q6": ("What is your first name?", "short_text", "text"),
    "q7": ("Pay here", "payment", "payment"),
    "q8": ("Rank these", "ranking", "choices"),
}


def typeform(token, questions=QUESTIONS, **given):
    choices = [{"id": label, "label": label} for label in ("Bus", "Tram, or train")]
    fields = [
        {"id": id, "ref": f"ref_{id}", "title": title, "type": kind, "properties": {}}
        | ({"choices": choices} if value == "choices" else {})
        for id, (title, kind, value) in questions.items()
    ]
    said = [
        {"type": questions[id][2], questions[id][2]: value, "field": {"id": id, "type": questions[id][1]}}
        for id, value in given.items()
    ]
    response = {
        "form_id": "lT4Z3j",
        "token": token,
        "landed_at": "2027-01-05T08:30:00Z",
        "submitted_at": "2027-01-05T08:31:12Z",
        "hidden": {"wave": "2"},
        "variables": [{"key": "score", "type": "number", "number": 4}],
        "calculated": {"score": 4},
        "definition": {"id": "lT4Z3j", "title": "Travel", "fields": fields},
        "answers": said,
    }
    return {"event_id": "01G0JDMC", "event_type": "form_response", "form_response": response}


class Collecting:
    """A dataset, and the platform that posts to it."""

    def __init__(self, server, owner, start=None, **token):
        self.server, self.owner = server, owner
        made = owner.post("/v1/datasets", content=start, params={} if start else {"empty": True})
        self.path = made.raise_for_status().headers["location"]
        self.token = owner.post(f"{self.path}/tokens", json=token).raise_for_status().json()

    def post(self, query="", **body):
        return self.server.client.post(self.token["url"] + query, **body)

    def add(self, query="", **body):
        reply = self.post(query, **body)
        assert reply.status_code == 200, reply.text
        assert list(reply.json()) == ["added"]
        return reply.json()["added"]

    def cells(self):
        dataset = self.owner.get(self.path).json()
        with embedded.opened(WorkerSettings(data_dir=self.server.data_dir)) as store:
            table = store.redis.hget(f"directsem:dataset:{dataset['id']}", "table").decode()
            columns = tables.load(store, table, rows=dataset["rows"])
        return {name: tails.cells_of(column) for name, column in columns.items()}


@pytest.fixture(scope="module")
def lab(keyed):
    keyed.ada = Client(keyed.url, keyed.add_key("platforms"))
    return keyed


def journal(server):
    return b"".join(path.read_bytes() for path in server.data_dir.glob("appendonlydir/*"))


def test_kobo_submissions_become_rows_without_what_identifies(lab):
    survey = Collecting(lab, lab.ada)
    children = [{"kids/age": "4"}, {"kids/age": "9"}]
    bodies = [
        kobo(1, **{"g/t1": "4", "crops": "maize", "tools": "hoe", "why": "very good", "kids": children}),
        {"wrapped": kobo(2, **{"g/t1": "2", "crops": "maize sweet_potato"})},
        kobo(3, crops="beans", tools="axe hoe"),
    ]
    assert [survey.add("&multiple=tools", json=body) for body in bodies * 2] == [1, 1, 1, 0, 0, 0]
    cells = survey.cells()
    assert (
        cells.items()
        >= {
            "_id": ["4701", "4702", "4703"],
            "g/t1": ["4", "2", ""],
            "crops/maize": ["1", "1", "0"],
            "crops/sweet_potato": ["0", "1", "0"],
            "crops/beans": ["0", "0", "1"],
            "tools/axe": ["0", "", "1"],
            "why": ["very good", "", ""],
            "kids[2]/age": ["9", "", ""],
        }.items()
    )
    assert "why/good" not in cells
    for private in (b"Private Person", b"enumerator_7", b"30.078211", b"pEo4VhQl", b"photo.jpg"):
        assert private not in journal(lab)


def test_kobo_submissions_join_the_columns_of_its_export(lab):
    export = "t1;crops;crops/maize;crops/beans;_home_latitude;_id;_uuid;_submission_time\n"
    export += "5;beans;0;1;-1.9;1;u;2027-01-01\n"
    survey = Collecting(lab, lab.ada, export)
    survey.add(json=kobo(1, **{"g/t1": "4", "g/crops": "maize"}))
    cells = survey.cells()
    assert [cells[name] for name in ("t1", "crops/maize", "crops/beans")] == [
        ["5", "4"],
        ["0", "1"],
        ["1", "0"],
    ]
    assert "_home_latitude" not in cells


def test_typeform_responses_become_rows_without_what_identifies(lab):
    survey = Collecting(lab, lab.ada)
    private = {
        "q5": "someone@example.org",
        "q6": "Secretname",
        "q7": {"amount": "1", "last4": "4242", "name": "Payer"},
    }
    ranked = {"labels": ["Tram, or train", "Bus"]}
    first = typeform(
        "a1", q1=4, q2={"labels": ["Tram, or train"]}, q3={"label": "Daily"}, q4=True, q8=ranked, **private
    )
    edited = QUESTIONS | {"q1": ("I trust it fully", *QUESTIONS["q1"][1:]), "q9": QUESTIONS["q1"]}
    second = typeform(
        "b2", edited, q1=2, q9=5, q2={"labels": ["Bus"], "other": "Feet"}, q3={"other": "Never"}, q4=False
    )
    assert [survey.add(json=body) for body in (first, second, first)] == [1, 1, 0]
    assert (
        survey.cells().items()
        >= {
            "#": ["a1", "b2"],
            "I trust it": ["4", "2"],
            "I trust it (q9)": ["", "5"],
            "Which do you use?/Bus": ["0", "1"],
            "Which do you use?/Tram, or train": ["1", "0"],
            "Which do you use?/Other": ["0", "1"],
            "How often?": ["Daily", "Other"],
            "Would you return?": ["1", "0"],
            "Rank these/Bus": ["2", ""],
            "wave": ["2", "2"],
            "score": ["4", "4"],
            "Submit Date (UTC)": ["2027-01-05 08:31:12"] * 2,
        }.items()
    )
    assert not any(word in journal(lab) for word in (b"someone@", b"Secretname", b"Payer"))


def test_typeform_responses_join_the_columns_of_its_export(lab):
    export = (
        '#,I trust it,Bus,"Tram, or train",Start Date (UTC),Submit Date (UTC),Network ID\nz9,5,Bus,,x,y,n1\n'
    )
    survey = Collecting(lab, lab.ada, export)
    survey.add(json=typeform("a1", q1=4, q2={"labels": ["Tram, or train"]}))
    cells = survey.cells()
    assert [cells[name] for name in ("#", "I trust it", "Bus")] == [["z9", "a1"], ["5", "4"], ["Bus", ""]]
    assert "Network ID" not in cells


def test_qualtrics_task_and_forms_join_an_export_by_their_response_id(lab):
    survey = Collecting(lab, lab.ada, "ResponseId,Q1\nR_0,5\n")
    task = {"ResponseID": "R_1", "Q1": "4", "Q2": "Bus, Tram", "IPAddress": "192.0.2.1", "Q3": {"a": 1}}
    form = {"ResponseID": "R_2", "Q1": "3", "Q2": ["Bus", "Ferry"], "note": "é & a=b"}
    parts = {name: (None, value) for name, value in {"ResponseID": "R_3", "Q1": "", "Q2": "Tram"}.items()}
    for added in (1, 0):
        assert (
            survey.add("&multiple=Q2", json=task) == survey.add(data=form) == survey.add(files=parts) == added
        )
    assert survey.cells() == {
        "ResponseId": ["R_0", "R_1", "R_2", "R_3"],
        "Q1": ["5", "4", "3", ""],
        "Q2": ["", "Bus, Tram", "Bus, Ferry", "Tram"],
        "Q2/Bus": ["", "1", "1", "0"],
        "Q2/Tram": ["", "1", "0", "1"],
        "Q2/Ferry": ["", "0", "1", "0"],
        "Q3/a": ["", "1", "", ""],
        "note": ["", "", "é & a=b", ""],
    }
    problem(survey.post(data={"Q1": "2"}), 422, "idempotency_required")


def test_posted_responses_give_the_fit_of_the_same_answers(lab):
    data, survey = {f"g/{name}": values[:30] for name, values in answers().items()}, Collecting(lab, lab.ada)
    for row in range(30):
        survey.add(json=kobo(row, **{name: str(values[row]) for name, values in data.items()}))
    fit = {"model": 'A =~ "g/a1" + "g/a2" + "g/a3"', "estimator": "2sls"}
    posted = lab.ada.run(fit | {"dataset_id": survey.path.rpartition("/")[2]})
    assert posted["result"] == lab.ada.run(fit | {"data": data})["result"]


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (
            {
                "data": {
                    "Topic": "lab.surveyengine.completedResponse.SV_1",
                    "SurveyID": "SV_1",
                    "ResponseID": "R_1",
                }
            },
            "Web Service task",
        ),
        ({"json": {"ResponseID": "R_1", "SurveyID": "SV_1"}}, "piped text"),
        ({"json": {"ResponseID": "R_1", "Q1": "${q://QID1/SelectedChoicesRecode}"}}, "real response"),
        (
            {
                "json": {
                    "event_type": "response_completed",
                    "object_type": "response",
                    "object_id": "9",
                    "resources": {},
                }
            },
            "Export",
        ),
        (
            {"data": {"redcap_url": "https://redcap.example/", "project_id": "3", "record": "7"}},
            "REDCap's API",
        ),
        ({"json": {"_id": 1, "_uuid": "u", "_attachments": []}}, "select the questions"),
        ({"json": typeform("a1")}, "question is answered"),
        ({"json": typeform("a1", q1=1) | {"event_type": "form_response_partial"}}, "only completed"),
        ({"json": {"form_response": {"token": "a1", "answers": [3]}}}, "answers.0"),
    ],
)
def test_a_post_without_answers_is_refused_with_what_to_set_up(lab, body, remedy):
    survey = Collecting(lab, lab.ada)
    assert remedy in problem(survey.post(**body), 422)
    assert survey.cells() == {}


def test_a_signature_is_verified(lab):
    def signed(content, secret):
        signature = base64.b64encode(hmac.digest(secret, content, "sha256")).decode()
        return {"content": content, "headers": {"Typeform-Signature": f"sha256={signature}"}}

    content, survey = (
        json.dumps(typeform("a1", q1=4)).encode(),
        Collecting(lab, lab.ada, secret="long secret"),
    )
    changed = signed(content, b"long secret") | {"content": content.replace(b"a1", b"b2")}
    for wrong in ({"content": content}, signed(content, b"another"), changed):
        problem(survey.post(**wrong), 401, "signature_invalid")
    assert survey.add(**signed(content, b"long secret")) == 1
    assert "no secret" in problem(Collecting(lab, lab.ada).post(**signed(content, b"long secret")), 401)


def test_a_token_only_appends_to_its_dataset_until_it_is_revoked_and_is_written_nowhere(lab):
    survey, other = (Collecting(lab, lab.ada, "ResponseId,hidden_name\nR_0,5\n", name="Form") for _ in "12")
    token, row = survey.token["token"], {"ResponseId": "R_1", "hidden_name": 1}
    holder = Client(lab.url, token)
    assert holder.post(f"{survey.path}/rows", json=row).json() == {"added": 1}
    problem(holder.post(f"{other.path}/rows", json=row), 401, "token_invalid")
    for method, path in [("GET", ""), ("DELETE", ""), ("POST", "/tokens"), ("GET", "/tokens")]:
        problem(holder.request(method, survey.path + path), 401, "key_invalid")
        problem(lab.client.request(method, survey.path + path, params={"token": token}), 401, "key_required")
    for refused in (
        survey.post("&id_column=x", json={"x": 1}),
        survey.post(json={"ResponseId": "R_0", "y": 1}),
    ):
        assert refused.is_client_error and "hidden_name" not in refused.text
    problem(survey.post("&keep_identifying=true", json=row), 422, "invalid_option")

    (listed,) = lab.ada.get(f"{survey.path}/tokens").json()["items"]
    assert listed | {"token": token, "url": survey.token["url"]} == survey.token
    lab.ada.delete(f"{survey.path}/tokens/{listed['id']}").raise_for_status()
    problem(survey.post(json=row), 401, "token_invalid")
    lab.ada.delete(other.path).raise_for_status()
    problem(other.post(json=row), 401, "token_invalid")
    assert token.encode() not in journal(lab) + lab.log.read_bytes() + lab.ada.get("/metrics").content


def test_a_token_ends_with_its_owner_s_keys(lab):
    survey = Collecting(lab, Client(lab.url, lab.add_key("ben")))
    lab.revoke_keys("ben")
    problem(survey.post(json=kobo(1, t1="1")), 401, "token_invalid")
