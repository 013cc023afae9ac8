from windlass.testing import Fake

from plugin import plugin


def test_greets_by_name():
    output = Fake().run(plugin, "greeting", {"metadata": {"name": "hello"}, "spec": {"name": "world"}})
    assert output.child("ConfigMap", "hello")["data"] == {"message": "Hello, world!"}
