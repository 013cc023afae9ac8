import re
from base64 import b64decode, b64encode
from datetime import UTC, datetime

import pytest
from windlass import Context, Controller, Kind, Plugin, Response
from windlass.testing import Fake

SECRETS = Kind("v1", "Secret", any_namespace=True)


def secret(name, namespace="here", **rest):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, **rest}


def run(reconcile, *observed, children=(SECRETS,)):
    plugin = Plugin("test", "1", [Controller("test", Kind("v1", "Service"), reconcile, children=children)])
    return Fake(children=observed).run(plugin, "test", {"metadata": {"name": "a", "namespace": "here"}})


def with_password(_, context):
    password = context.password("db", ["StatefulSet/db"])
    return Response([password.child], status={"value": password.value, "shown": repr(password)})


def with_tls(_, context):
    authority = context.authority("ca")
    certificate = context.certificate("tls", authority, ["db"])
    return Response([authority.child, certificate.child], status={"pem": certificate.pem})


def test_a_password_is_made_when_its_secret_is_absent():
    output = run(with_password)
    value, made = output.status["value"], output.child("Secret", "db")
    assert re.fullmatch("[A-Za-z0-9]{32}", value)
    assert value != run(with_password).status["value"]
    assert value not in output.status["shown"]
    assert (made["type"], b64decode(made["data"]["password"])) == ("Opaque", value.encode())
    assert (output.children[0].update, output.children[0].wave) == ("apply", -1)
    assert output.options("Secret", "db") == {"guards": ["StatefulSet/db"]}


@pytest.mark.parametrize("stored", [b"chosen\n", b"\xff\x00"])
def test_a_stored_password_is_kept_byte_for_byte(stored):
    data = {"password": b64encode(stored).decode()}
    output = run(with_password, secret("db", "elsewhere", data={"password": "eA=="}), secret("db", data=data))
    assert output.child("Secret", "db")["data"] == data
    assert output.status["value"].encode(errors="surrogateescape") == stored


@pytest.mark.parametrize("rest", [{}, {"data": None}, {"data": {"other": "eA=="}}, {"data": {"password": ""}}])
def test_a_secret_without_its_password_stalls(rest):
    output = run(with_password, secret("db", **rest))
    assert (output.outcome, output.reason, output.children) == ("stalled", "SecretDamaged", None)


def test_secrets_must_be_a_declared_child_kind():
    assert run(with_password, children=()).reason == "NotGranted"


def test_an_authority_comes_before_its_certificates():
    output = run(with_tls)
    assert [child.wave for child in output.children] == [-2, -1]
    assert {child.object["type"] for child in output.children} == {"kubernetes.io/tls"}
    assert output.options("Secret", "ca") == {}
    assert output.status["pem"] == "fake certificate"


def test_the_fake_keeps_a_stored_certificate():
    data = {"tls.crt": b64encode(b"stored").decode()}
    output = run(with_tls, secret("tls", data=data))
    assert (output.status["pem"], output.child("Secret", "tls")["data"]) == ("stored", data)


def test_one_name_is_not_taken_for_a_list_of_letters():
    output = run(lambda _, context: context.certificate("tls", context.authority("ca"), "db"))
    assert output.message == "TypeError: names must be a list, not str"


class RecordingHost:
    def __init__(self, *observed):
        self.observed, self.requests = list(observed), []

    def children(self, api_version, kind):
        return self.observed

    def renew(self, request):
        self.requests.append(request)
        return {"tls.crt": "bmV3"}


def test_the_host_is_asked_with_the_current_data_and_the_renewed_issuer():
    host = RecordingHost(secret("ca", data={"tls.crt": "b2xk"}), secret("bare"))
    context = Context(host, {}, "active", datetime.now(UTC))
    authority = context.authority("ca", ["Pod"])
    context.certificate("absent", authority, ("db",))
    context.certificate("bare", authority, [], days=7)
    assert (authority.pem, authority.child.guards) == ("new", ["Pod"])
    assert host.requests == [
        {"commonName": "ca", "days": 3650, "current": {"tls.crt": "b2xk"}},
        {"commonName": "absent", "days": 90, "names": ["db"], "issuer": {"tls.crt": "bmV3"}},
        {"commonName": "bare", "days": 7, "names": [], "issuer": {"tls.crt": "bmV3"}, "current": {}},
    ]
