from pathlib import Path

from windlass._libraries import libraries


def test_only_what_the_plugin_would_really_import_is_named(tmp_path, monkeypatch):
    sources = {
        "plugin.py": "\ufeffimport json, parts.a\r\nfrom windlass import packed\r\nfrom urllib import parse\r\n",
        "parts/a.py": "from . import b\nif TYPE_CHECKING:\n    import decimal\nelse:\n    import csv\n",
        "parts/b.py": "def late():\n    import zoneinfo\n    return import_module('yaml')\n",
        "test_plugin.py": "import pytest\n",
    }
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name, source in sources.items():
        Path(name).write_bytes(source.encode())

    found = libraries([Path(name) for name in sources])

    assert found == {"json", "windlass", "urllib", "urllib.parse", "csv", "zoneinfo", "yaml"}
