"""Runs check.py on small source trees."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).with_name("check.py")


class Check(unittest.TestCase):
    def expect(self, files: dict[str, str], layers: str, faults: list[str]) -> None:
        with tempfile.TemporaryDirectory() as source:
            for name, code in files.items():
                path = Path(source, name)
                path.parent.mkdir(exist_ok=True)
                path.write_text(code, encoding="utf-8")
            command = [sys.executable, str(CHECK), source, *layers.split()]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((result.stderr.splitlines(), result.returncode), (faults, 1 if faults else 0))

    def test_a_clean_tree_passes(self) -> None:
        files = {
            "lib.rs": "mod low; mod high;",
            "low.rs": '// use crate::high;\nconst A: &str = "crate::high::B";',
            "high/mod.rs": "mod part; pub use part::B;",
            "high/part.rs": "use crate::low::A;",
        }
        self.expect(files, "low high", [])

    def test_a_unit_test_may_import_anything(self) -> None:
        files = {"low.rs": "#[cfg(test)]\nmod tests {\n    use crate::high;\n}\n", "high.rs": "use crate::low;"}
        self.expect(files, "low high", [])

    def test_a_cycle_between_files_fails(self) -> None:
        files = {"a/mod.rs": "mod part; pub use part::Part;", "a/part.rs": "use super::Whole;"}
        self.expect(files, "a", ["cycle: a -> a::part -> a"])

    def test_a_cycle_between_folders_fails_though_their_files_have_none(self) -> None:
        files = dict.fromkeys(["a/mod.rs", "a/used.rs", "b/mod.rs", "b/used.rs"], "")
        files |= {"a/user.rs": "use crate::{b::{used::B}};", "b/user.rs": "fn f() { crate::a::used::f() }"}
        self.expect(files, "a,b", ["cycle: a -> b -> a"])

    def test_an_import_of_a_later_layer_fails(self) -> None:
        files = {"low.rs": "use crate::high::B as C;", "high.rs": ""}
        self.expect(files, "low high", ["against the layers: low -> high"])

    def test_a_module_in_no_layer_fails(self) -> None:
        self.expect({"low.rs": "", "stray.rs": "use crate::low;"}, "low", ["stray is in no layer"])
