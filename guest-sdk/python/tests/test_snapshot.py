"""Each test loads a project in a new interpreter, takes its files away as the sandbox does, and then calls it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tzdata

BUILD_THEN_CALL = """
import json, os, sys
from importlib.machinery import PathFinder
from windlass import _snapshot

plugin = _snapshot.load("plugin")
for folder in ("project", "site"):
    os.rename(folder, folder + "-gone")

class OnlyExtensions:  # In the component, these are built in.
    def find_spec(name, path, target):
        return PathFinder.find_spec(name, [folder for folder in sys.path if folder.endswith("lib-dynload")])

sys.meta_path[sys.meta_path.index(PathFinder)] = OnlyExtensions
print(json.dumps(plugin.call()))
"""


@pytest.fixture
def call(tmp_path):
    def call(body, files=None):
        source = "import sys\ndef call():\n" + "".join(f"    {line}\n" for line in body)
        for path, content in {"project/plugin.py": source, **(files or {})}.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(content)
        shutil.copytree(Path(tzdata.__file__).parent, tmp_path / "site/tzdata")
        folders = (Path(__file__).parents[1], tmp_path / "project", tmp_path / "site")
        environment = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTHONTZPATH": ""}
        command = [sys.executable, "-B", "-S", "-c", BUILD_THEN_CALL]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr.splitlines()[-1]

    return call


def test_libraries_are_loaded_at_build_time_and_the_projects_modules_in_the_call(call):
    files = {"project/helper.py": "import library\nvalue = library.value", "site/library.py": "value = 7"}
    body = ["loaded = [name in sys.modules for name in ('helper', 'library', 'colorsys')]", "import helper, colorsys"]
    assert call([*body, "return loaded, helper.value"], files) == [[False, True, True], 7]


def test_relative_namespaced_and_computed_imports_are_found(call):
    files = {
        "project/space/inner/deep.py": "def get():\n    from ..other import value\n    return value",
        "project/space/other.py": "value = 1",
        "project/kinds/__init__.py": "",
        "project/kinds/web.py": "value = 2",
        "project/named.py": "value = 3",
    }
    body = [
        "from importlib import import_module",
        "from space.inner import deep",
        "import kinds",
        "return deep.get(), import_module('.'.join(['kinds', 'web'])).value, import_module('named').value",
    ]
    assert call(body, files) == [1, 2, 3]


def test_a_librarys_own_late_imports_and_codecs_work(call):
    files = {"site/library.py": "def half():\n    import fractions\n    return str(fractions.Fraction(2, 4))"}
    body = ["import library", "return library.half(), 'bücher'.encode('idna').decode(), b'\\x80'.decode('cp1252')"]
    assert call(body, files) == ["1/2", "xn--bcher-kva", "€"]


def test_a_late_import_that_fails_does_so_in_the_call_and_not_in_the_build(call):
    files = {"site/broken.py": "raise OSError('no threads')", "site/old.py": "print 'hello'"}
    body = ["def unused():", "    import absent, old", "try:", "    import broken", "except OSError as error:"]
    assert call([*body, "    return str(error)"], files) == "no threads"


def test_an_installed_package_reads_its_data_in_the_usual_ways(call):
    files = {"site/library/__init__.py": "", "site/library/data/words.txt": "é"}
    body = [
        "import importlib.resources, library, os, pkgutil",
        "folder = os.path.join(os.path.dirname(library.__file__), 'data')",
        "return [",
        "    open(folder + '/../data/words.txt').read(),",
        "    pkgutil.get_data('library', 'data/words.txt').decode(),",
        "    [file.read_text() for file in (importlib.resources.files('library') / 'data').iterdir()],",
        "    [names for _, _, names in os.walk(folder)],",
        "    [os.path.isfile(f'{folder}/{name}') for name in ('words.txt', 'absent')],",
        "]",
    ]
    assert call(body, files) == ["é", "é", ["é"], [["words.txt"]], [True, False]]


def test_data_cannot_be_written(call):
    files = {"site/library/__init__.py": "", "site/library/words.txt": ""}
    assert "FileNotFoundError" in call(["import library", "open(library.__path__[0] + '/words.txt', 'w')"], files)


def test_nothing_is_kept_that_the_plugin_does_not_use(call):
    files = {"project/own/__init__.py": "", "project/own/key.pem": "", "project/script.py": "", "site/unused.py": ""}
    body = [
        "import importlib.util, os, own",
        "found = [name for name in ('script', 'unused', 'tzdata') if importlib.util.find_spec(name)]",
        "return found, os.path.exists(own.__path__[0] + '/key.pem')",
    ]
    assert call(body, files) == [[], False]


def test_time_zones_come_with_zoneinfo(call):
    body = [
        "import datetime, zoneinfo",
        "time = datetime.datetime.fromtimestamp(1751371200, zoneinfo.ZoneInfo('Europe/Berlin'))",
        "return time.isoformat(), 'America/Argentina/Salta' in zoneinfo.available_timezones()",
    ]
    assert call(body) == ["2025-07-01T14:00:00+02:00", True]


def test_a_library_that_imports_zoneinfo_late_finds_a_zone_directly(call):
    files = {"site/library.py": "def zone():\n    import zoneinfo\n    return zoneinfo.ZoneInfo('Asia/Tokyo').key"}
    body = ["import library", "return library.zone(), 'tzdata' in sys.modules"]
    assert call(body, files) == ["Asia/Tokyo", False]
