"""The server that every page shares."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from surg_perception.console.server import create_app, serving
from surg_perception.errors import UserError


async def refuse(_):
    raise UserError("no such frame")


@pytest.fixture(scope="module")
def url():
    app = create_app("common.css")
    app.router.add_post("/refuse", refuse)
    with serving(app) as url:
        yield url


def request(url, path="/", method="GET", **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    return connection.getresponse()


def test_a_page_may_load_only_its_own_files(url):
    response = request(url, "/static/common.js")
    assert response.status == 200
    assert response.headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert urlsplit(url).hostname == "127.0.0.1"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "image"},
    ],
)
def test_other_hosts_and_origins_are_refused(url, headers):
    assert request(url, **headers).status == 403


def test_a_tunnel_and_a_link_are_accepted(url):
    assert request(url, Host="localhost:9000", Origin="http://localhost:9000").status == 200
    assert request(url, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200


def test_a_user_error_becomes_its_message(url):
    response = request(url, "/refuse", "POST")
    assert (response.status, json.load(response)) == (400, {"error": "no such frame"})


def test_a_second_server_takes_another_port(url):
    with serving(create_app("common.css"), urlsplit(url).port) as second:
        assert second != url
        assert request(second).status == 200
