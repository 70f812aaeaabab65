"""What the index finds in each language. In each project, one file defines a cart and another uses it."""

import pytest

PYTHON = """\
LIMIT = 3
class Cart:
    size = 0
    @property
    def total(self):
        local = "total"  # total
        return local
"""
SCRIPT = """\
export const LIMIT = 3;
export class Cart {
  size = 0;
  /** total */
  total() {
    const local = "total";
    return local; }
}
"""
GO = """\
package cart
const LIMIT = 3
type Cart struct { size int }
// total
func (c *Cart) total() string {
    var local = "total"
    return local }
"""
RUST = """\
pub const LIMIT: u8 = 3;
pub struct Cart { size: u8 }
impl<'a> Cart {
    /// total
    pub fn total(&self) -> &str {
        let local = "total";
        local }
}
"""
JAVA = """\
package shop.cart;
public class Cart {
  static final int LIMIT = 3; int size;
  // total
  public String total() {
    String local = "total";
    return local; }
}
"""
PROJECTS = {
    "python": {
        "src/shop/cart.py": PYTHON,
        "src/shop/pay.py": "import os\nfrom shop.cart import Cart\ndef pay(c):\n    return c.total\n",
        "src/shop/__init__.py": "",
    },
    "javascript": {
        "cart.js": SCRIPT,
        "a/pay.mjs": 'require("fs");\nconst { Cart } = require("../cart");\nconst pay = (c) =>\n c.total();',
    },
    "typescript": {
        "cart/index.ts": SCRIPT.replace("size =", "size: number ="),
        "pay.ts": 'import "fs";\nimport type { Cart } from "./cart";\nfunction pay<T>(c: T) {\n c.total() }',
    },
    "tsx": {
        "cart.tsx": SCRIPT,
        "pay.tsx": 'import "fs";\nimport { Cart } from "./cart.js";\nconst pay = c =>\n <b>{c.total()}</b>;',
    },
    "go": {
        "api/cart/cart.go": GO,
        "api/pay.go": 'package main\nimport ("net/cart"; "a.test/shop/cart")\nfunc pay() {\n c.total() }\n',
        "api/go.mod": "module a.test/shop\n",
    },
    "rust": {
        "src/cart.rs": RUST,
        "src/pay/mod.rs": "use std::fs;\nuse crate::{cart::{self, Cart as C}};\nfn pay() {\n c.total(); }\n",
        "src/lib.rs": "",
    },
    "java": {
        "src/shop/cart/Cart.java": JAVA,
        "src/shop/Pay.java": "import a.B;\nimport shop.cart.*;\nclass P { void pay() {\n c.total(); } }\n",
    },
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: text.replace('"total"', '"totalé"').encode("latin-1"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("language", PROJECTS)
async def test_definitions_references_and_imports_are_found(code, language, saved):
    cart, pay, *_ = files = PROJECTS[language]
    code.put({path: SAVED[saved](text) for path, text in files.items()})

    signature = files[cart].splitlines()[4].strip()
    assert await code.lines("definitions", name="total") == [f"{cart}:5-7:{signature} (in Cart)"]
    for name, path in {"Cart": cart, "LIMIT": cart, "size": cart, "pay": pay}.items():
        assert [each.split(":")[0] for each in await code.places("definitions", name=name)] == [path]
    assert await code.places("definitions", name="local") == []
    assert await code.lines("references", name="total") == [f"{pay}:4:{files[pay].splitlines()[3].strip()}"]
    assert await code.places("importers", path=cart) == [f"{pay}:2"]
    imports = [line.partition(" -> ")[2] for line in await code.lines("imports", path=pay)]
    assert set(imports) == {"", cart}
    assert f"5-7:{signature}" in map(str.strip, await code.lines("outline", path=cart))


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", "A, B = 1, 2\nasync def C(): pass\nD: int = 1\ntype E = int\nif x:\n  class F: pass"),
        ("a.js", "function* A() {}\nlet B = function () {};\nx.C = () => 1;\nf({ D() {}, E: () => 1, g })"),
        ("a.ts", "interface A { B(): void; C: 1 }\ntype D = 1;\nenum E { F, G = 1 }\nabstract class H {}"),
        ("a.go", "package a\nvar A, B int\ntype C interface { D() }\ntype E = int\nfunc (l L[T]) F() {}"),
        ("a.rs", "enum A { B }\ntrait C { fn D(); }\nmacro_rules! E { () => {} }\nmod F {}\ntype G = u8;"),
        ("a.java", "enum A { B }\ninterface C { void D(); int E = 1; }\nrecord F(int x) {}\n@interface G {}"),
    ],
)
async def test_each_kind_of_definition_is_found(code, path, source):
    code.put({path: source})
    for number, line in enumerate(source.splitlines(), 1):
        for name in set(line) & set("ABCDEFGH"):
            assert await code.places("definitions", name=name) == [f"{path}:{number}-{number}"], name


@pytest.mark.parametrize(
    ("importer", "statement", "imported"),
    [
        ("p/q/a.py", "from . import b", "p/q/b.py"),
        ("p/q/a.py", "from ..b import *", "p/b.py"),
        ("p/q/a.py", "from .. import anything", "p/__init__.py"),
        ("a.py", "import p.b as c", "p/b.py"),
        ("a.py", "import b", None),
        ("web/a.ts", "export * from '@/lib/b'", "web/lib/b.ts"),
        ("web/a.ts", "await import('./lib/b')", "web/lib/b.ts"),
        ("web/a.ts", "import b from 'lib/b'", None),
        ("my-core/src/main.rs", "mod b;", "my-core/src/b.rs"),
        ("my-core/src/b/c.rs", "use super::*;", "my-core/src/b.rs"),
        ("app/src/main.rs", "use my_core::b::Thing;", "my-core/src/b.rs"),
        ("app/src/main.rs", "use my_core::Thing;", "my-core/src/lib.rs"),
        ("A.java", "import static p.B.Inner.of;", "java/p/B.java"),
    ],
)
async def test_an_import_leads_to_the_file_that_its_language_would_load(code, importer, statement, imported):
    others = ["p/__init__.py", "p/b.py", "p/q/__init__.py", "p/q/b.py", "web/lib/b.ts", "java/p/B.java"]
    others += ["my-core/src/lib.rs", "my-core/src/b.rs"]
    code.put({**dict.fromkeys(others, ""), importer: statement})

    (line,) = await code.lines("imports", path=importer)
    assert line.partition(" -> ")[2] == (imported or "")
    for path in others:
        assert await code.places("importers", path=path) == [f"{importer}:1"] * (path == imported)


async def test_an_outline_shows_nesting(code):
    code.put({"cart.py": PYTHON})
    outline = ["1-1:LIMIT = 3", "2-7:class Cart:", "  3-3:size = 0", "  5-7:def total(self):"]
    assert await code.lines("outline", path="./cart.py") == outline


async def test_an_owner_or_a_path_narrows_a_name(code):
    code.put({"a/cart.py": PYTHON, "ab/bill.py": PYTHON.replace("Cart", "Bill")})
    assert await code.places("definitions", name="total") == ["a/cart.py:5-7", "ab/bill.py:5-7"]
    assert await code.places("definitions", name="Bill.total()") == ["ab/bill.py:5-7"]
    assert await code.places("definitions", name="total", path="a") == ["a/cart.py:5-7"]


async def test_a_file_with_a_syntax_error_still_gives_its_definitions(code):
    code.put({"cart.py": PYTHON + "def broken(:\n"})
    assert await code.places("definitions", name="total") == ["cart.py:5-7"]
