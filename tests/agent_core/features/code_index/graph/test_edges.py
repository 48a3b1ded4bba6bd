import pytest

from jace.agent_core.features.code_index.graph.relations import ways
from jace.agent_core.features.code_index.graph.service import GraphService
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project
from support.tool_calls import lay_out


@pytest.fixture
def graph(project, make_config):
    """`graph(files)(symbol, relation)` gives the names at the other ends. A guess ends in `?`."""

    def make(files, confirm=False):
        lay_out(project, files)
        config = make_config({"graph.confirm_seconds": 600 * confirm})
        service = GraphService(Project(config, project))

        def ask(symbol, relation="callees"):
            answer = service.query(lambda _: None, config.table(GraphSettings), symbol, ways(relation), 1)
            groups = [group for each in answer.found for group in each.groups.values()]
            return {branch.symbol.name + "?" * branch.guessed for group in groups for branch in group}

        return ask

    return make


@pytest.mark.parametrize("confirm", [False, True])
def test_python_calls_a_property_by_reading_or_assigning_it(graph, confirm):
    ask = graph(
        {
            "a.py": "class Item:\n def price(self): ...\n"
            "class Cart:\n def __init__(self): self.first = Item()\n"
            " @property\n def first(self) -> Item: ...\n @first.setter\n def first(self, item): ...\n"
            "class Plain:\n def __init__(self): self.first = 1\n",
            "b.py": "from a import Cart, Item, Plain\ndef reads(c: Cart): return f'{c.first}'\n"
            "def through(c: Cart): c.first.price()\ndef field(p: Plain): p.first\ndef vague(x): x.first\n"
            "def method(i: Item): return i.price\ndef inferred():\n for c in [Cart()]: c.first\n",
        },
        confirm,
    )
    inferred = "b.inferred" if confirm else "b.inferred?"
    assert ask("Cart.first", "callers") == {"a.Cart.__init__", "b.reads", "b.through", "b.vague?", inferred}
    assert ask("Item.price", "callers") == {"b.through"}


def test_script_calls_a_getter_by_reading_it(graph):
    ask = graph(
        {
            "a.ts": "class Item { price() {} }\n"
            "class Cart { get first(): Item {} set first(item: Item) {} own() { return this.first; } }\n"
            "function through(c: Cart) { c.first.price(); }\nfunction apart(c: Cart) { const { first } = c; }\n"
            "function writes(c: Cart) { c.first = null; }\nfunction vague(x) { return x?.first; }\n"
        }
    )
    assert ask("Cart.first", "callers") == {"a.Cart.own", "a.through", "a.apart", "a.writes", "a.vague?"}
    assert ask("Item.price", "callers") == {"a.through"}


def test_python_follows_aliases_relative_imports_and_reexports(graph):
    ask = graph(
        {
            "src/shop/__init__.py": "from .tax import rate as vat\nfrom .star import *\nfrom . import tax\n",
            "src/shop/tax.py": "def rate(): ...\n",
            "src/shop/star.py": "__all__ = ['shown']\ndef shown(): ...\ndef hidden(): ...\n",
            "src/shop/other.py": "def rate(): ...\n",
            "src/shop/json.py": "def loads(): ...\n",
            "src/shop/deep/use.py": "import json\nfrom ..other import rate\ndef near(): rate(); json.loads()\n",
            "main.py": "import shop.tax as t, shop\nfrom shop import vat as v\n"
            "def a(): v()\ndef b(): t.rate()\ndef c(): shop.tax.rate()\ndef d(): shop.shown(); shop.hidden()\n",
        }
    )
    assert ask("tax.rate", "callers") == {"main.a", "main.b", "main.c"}
    assert ask("near") == {"src.shop.other.rate"}
    assert ask("main.d") == {"src.shop.star.shown"}
    assert ask("src/shop/tax.py", "importers") == {"main.py", "src/shop/__init__.py"}


@pytest.mark.parametrize(
    "body",
    [
        "def use(f): f()",
        "def use(*, f=None): f()",
        "def use():\n f = other()\n f()",
        "def use(x):\n for f in x: f()",
        "def use(x): return [f() for f in x]",
        "def use(x):\n with x as f: f()",
        "def use(): return lambda f: f()",
        "def use(x):\n match x:\n  case [f]: f()",
        "def use(x):\n a, (b, f) = x\n f()",
        "def use():\n from os import f\n f()",
        "def use():\n def f(): ...\n f()",
        "def use(): return 'f()'  # f()",
    ],
)
def test_python_names_shadow(graph, body):
    assert graph({"m.py": f"def f(): ...\ndef real(): f()\n{body}\n"})("m.f", "callers") == {"m.real"}


def test_python_methods_are_found_through_self_super_and_types(graph):
    ask = graph(
        {
            "m.py": """
def save(): ...
class Base:
    def save(self): ...
class Cart(Base):
    def __init__(self): self.store = Base()
    def save(self): super().save()
    def own(self): self.save()
    def bare(self): save()
    def field(self): self.store.save()
    @classmethod
    def make(cls) -> "Cart": return cls()
def typed(cart: Cart | None): cart.save()
def 制作(): Cart.make().save()
def unknown(thing): thing.save()
"""
        }
    )
    assert ask("Base.save", "callers") == {"m.Cart.save", "m.Cart.field", "m.unknown?"}
    assert ask("Cart.save", "callers") == {"m.Cart.own", "m.typed", "m.制作", "m.unknown?"}
    assert ask("Cart.bare") == {"m.save"}
    assert ask("Cart.__init__", "callers") == {"m.Cart.make"}
    assert ask("Base", "subclasses") == {"m.Cart"}
    assert ask("Base", "contains") == {"m.Base.save", "m.py"}


def test_jedi_confirms_and_refutes_callers_in_more_than_thirty_files(graph, project):
    files = {f"u{n}.py": "from m import make\ndef use(): '文'; make().save()\n" for n in range(35)}
    files["m.py"] = "class A:\n def save(self): ...\nclass B:\n def save(self): ...\ndef make(): return A()\n"
    for name in ("m.py", "sitecustomize.py", "gi.py", "conftest.py"):
        files[name] = files.get(name, "") + f"import gi\nopen({str(project / 'ran')!r}, 'w')\n"
    ask = graph(files, confirm=True)
    assert ask("A.save", "callers") == {f"u{n}.use" for n in range(35)}
    assert ask("B.save", "callers") == set()
    assert not (project / "ran").exists()


def test_a_name_that_is_bound_twice_is_a_guess_until_it_is_confirmed(graph):
    files = {"a.py": "def f(): ...", "b.py": "def f(): ...", "m.py": "from a import f\nf()\nfrom b import f\n"}
    assert graph(files)("m.py") == {"a.f?", "b.f?"}
    assert graph(files, confirm=True)("m.py") == {"a.f"}


def test_a_definition_replaces_an_import_and_the_first_base_wins(graph):
    code = "from a import f\ndef f(): ...\ndef g(): f()\n"
    code += "class A:\n def m(self): ...\nclass B(A): ...\nclass C(A):\n def m(self): ...\n"
    ask = graph(
        {"a.py": "def f(): ...", "m.py": code + "class D(B, C):\n def n(self): self.m(); super().m()"}, confirm=True
    )
    assert ask("g") == {"m.f"}
    assert ask("D.n") == {"m.C.m"}


def test_the_stubs_that_jedi_brings_do_not_refute_a_caller(graph):
    files = {
        "django/__init__.py": "",
        "django/db/__init__.py": "",
        "django/db/models/__init__.py": "",
        "django/db/models/expressions.py": "class Func:\n def copy(self): ...",
        "m.py": "from django.db.models.expressions import Func\ndef use(): [Func()][0].copy()",
    }
    assert graph(files, confirm=True)("Func.copy", "callers") in ({"m.use"}, {"m.use?"})


def test_cycles_of_imports_and_bases_end(graph):
    ask = graph(
        {
            "a.py": "from b import *\nfrom b import B, x\nclass A(B):\n def m(self): self.n(); x(); y()",
            "b.py": "from a import *\nfrom a import A, x\nclass B(A): ...",
        }
    )
    assert ask("A", "extends") == {"b.B"}
    assert ask("A.m") == set()


def test_typescript(graph):
    ask = graph(
        {
            "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"],}} // A remark.\n}',
            "src/base.ts": "export interface Shape { area(): number }\n"
            "export default abstract class Base { draw() {} }\nexport const round = () => 1",
            "src/twin.ts": "export function round() {}",
            "src/index.ts": "export * from './base.js'\nexport { default as Root, round as trim } from './base'",
            "app.tsx": """
import { Root, type Shape, trim as cut } from '@/index'
import * as twin from './src/twin'
class Disc<T> extends Root implements Shape {
  constructor(private other: Shape) { super() }
  area() { [1].map(() => this.draw()); return cut() }
  onClick = (cut) => { cut(); this.compare() }
  compare() { this.other.area() }
  loose() { return function () { this.draw() } }
}
function hides(cut) { cut(); { const twin = 1 } twin.round() }
const Row = React.memo(forwardRef<A, B>((props) => <View />))
const Table = () => <Row />
const View = () => <Page />
function Page() { const disc = new Disc(); disc.area() }
""",
        }
    )
    assert ask("Disc", "extends") == {"src.base.Base"}
    assert ask("Shape", "implementers") == {"app.Disc"}
    assert ask("Disc.area") == {"src.base.Base.draw", "src.base.round"}
    assert ask("base.round", "callers") == {"app.Disc.area"}
    assert ask("compare") == {"src.base.Shape.area"}
    assert ask("Disc.onClick") == {"app.Disc.compare"}
    assert "app.Disc.onClick" in ask("Disc", "members")
    assert ask("Row", "calls") == {"app.Table", "app.View"}
    assert ask("loose") == {"src.base.Base.draw?"}
    assert ask("hides") == {"src.twin.round"}
    assert ask("Page", "calls") == {"app.View", "app.Disc", "app.Disc.area"}


def test_commonjs(graph):
    ask = graph(
        {
            "a.js": "function one() {}\nmodule.exports = { one, two() {}, three: () => 3 }",
            "b.js": "module.exports = function whole() {}",
            "c/index.js": "exports.part = function () {}\nclass K { m() {} }\nexports.K = K",
            "main.js": "const { one: uno, two } = require('./a'), b = require('./b'), c = require('./c')\n"
            "function run() { uno(); two(); require('./a').three(); b(); c.part(); new c.K().m() }\n"
            "class Sub extends c.K {}",
        }
    )
    assert ask("run") == {"a.one", "a.two", "a.three", "b.whole", "c.index.part", "c.index.K", "c.index.K.m"}
    assert ask("whole", "callers") == {"main.run"}
    assert ask("Sub", "bases") == {"c.index.K"}
    assert ask("main.js", "imports") >= {"a.js", "b.js", "c/index.js"}


def test_java(graph):
    ask = graph(
        {
            "a/Base.java": "package a; public class Base { void put(int n) {} public static void log() {} }",
            "a/Store.java": "package a; public interface Store { void save(); }",
            "b/Store.java": "package b; public class Store { void save() {} }",
            "b/Peer.java": "package b; class Peer { void go(Store s) { s.save(); } }",
            "b/Cart.java": """package b; import a.Store; import a.*; import static a.Base.log;
class Cart extends Base implements Store {
  Store save;
  Cart() {}
  public void save() { save.save(); }
  void put() {}
  void fill() { put(1); }
  void make() { var cart = new Cart(); cart.put(); log(); }
  void text(String s) { s.save(); }
}""",
        }
    )
    assert ask("Cart", "all") >= {"a.Base", "a.Store", "b.Cart.fill", "b.Cart.make"}
    assert ask("a.Store", "implementers") == {"b.Cart"}
    assert ask("a.Store.save", "callers") == {"b.Cart.save"}
    assert ask("b.Store.save", "callers") == {"b.Peer.go"}
    assert ask("fill") == {"a.Base.put"}
    assert ask("make") == {"b.Cart", "b.Cart.put", "a.Base.log"}
    assert ask("a/Store.java", "importers") == {"b/Cart.java"}


def test_go(graph):
    ask = graph(
        {
            "go.mod": "module example.com/shop\n",
            "db/db.go": "package db\ntype Saver interface { Save(name string) error }\ntype Base struct{}\n"
            "func (b Base) Close() {}\ntype Disk struct { Base }\nfunc Open() (*Disk, error) { return nil, nil }",
            "db/more.go": "package db\nfunc (d *Disk) Save(s string) error { d.Close(); return nil }\n"
            "type Odd struct{}\nfunc (Odd) Save(n int) error { return nil }\n"
            "func Make[T any]() {}\nfunc Keep[T any](t T) {}",
            "typed.go": 'package main\nimport "example.com/shop/db"\nfunc typed() { db.Make[int](); db.Keep[int](x) }',
            "main.go": 'package main\nimport (store "example.com/shop/db"; "os")\nfunc Open() {}\n'
            'func main() { d, _ := store.Open(); d.Save(""); os.Open("") }\n'
            "func hides() { Open(); Open := func() {}; _ = Open }\nfunc hidden(Open func()) { Open() }",
        }
    )
    assert ask("main.main") == {"db.db.Open", "db.more.Disk.Save"}
    assert ask("main.Open", "callers") == {"main.hides"}
    assert ask("typed.typed") == {"db.more.Make", "db.more.Keep"}
    assert ask("Disk.Save") == {"db.db.Base.Close"}
    assert ask("Saver", "implementers") == {"db.db.Disk"}
    assert ask("Disk", "bases") == {"db.db.Base"}
    assert ask("Disk", "members") == {"db.more.Disk.Save"}
    assert ask("main.go", "imports") == {"db/db.go", "db/more.go", "os"}


def test_rust(graph):
    ask = graph(
        {
            "Cargo.toml": '[package]\nname = "my-shop"\n',
            "src/lib.rs": "mod cart; pub mod pay; pub use cart::Cart as Basket; pub fn log() {}",
            "src/cart.rs": "pub struct Cart { len: u8 }\n"
            "impl Cart { pub fn new() -> Self { crate::log(); Cart { len: 0 } } pub fn len(&self) {} }\n"
            "fn log() {}\nmod tests { use super::*; fn check() { assert!(log()); } }",
            "src/pay/mod.rs": "use super::cart::{self, Cart};\npub trait Named {}\n"
            "pub trait Pay: Named { fn pay(&self); fn twice(&self) { self.pay() } }\n"
            "impl Pay for Cart { fn pay(&self) { self.len(); let log = || 1; log(); } }",
            "tests/it.rs": "use my_shop::Basket;\nfn buy() { let b = Basket::new(); b.len(); b.twice(); }",
        }
    )
    assert ask("buy") == {"src.cart.Cart.new", "src.cart.Cart.len", "src.pay.mod.Pay.twice"}
    assert ask("lib.log", "callers") == {"src.cart.Cart.new"}
    assert ask("cart.log", "callers") == {"src.cart.tests.check"}
    assert ask("Cart::pay") == {"src.cart.Cart.len"}
    assert ask("Cart", "implements") == {"src.pay.mod.Pay"}
    assert ask("Pay", "bases") == {"src.pay.mod.Named"}
    assert ask("Cart", "members") == {"src.cart.Cart.new", "src.cart.Cart.len", "src.pay.mod.Cart.pay"}


def test_c(graph):
    ask = graph(
        {
            "include/sum.h": "LIB_API int sum(int);",
            "sum.c": '#include "sum.h"\nstatic int step(void) { return 1; }\nint sum(int n) { return step(); }',
            "main.c": '#include <stdio.h>\n#include "sum.h"\nstatic int step(void) { return 2; }\n'
            "int main(void) { return sum(step()); }\nint apply(int (*sum)(int)) { return sum(1); }",
            "stray.c": "int stray(void) { return sum(1) + step(); }",
        }
    )
    assert ask("main") == {"sum.sum", "main.step"}
    assert ask("sum", "callers") == {"main.main", "stray.stray?"}
    assert ask("sum.c:step", "callers") == {"sum.sum"}
    assert ask("main.c", "imports") == {"include/sum.h", "stdio.h"}


def test_cpp(graph):
    ask = graph(
        {
            "shape.h": "namespace geo { class LIB_EXPORT Shape { public: virtual int area() = 0; void draw(); };\n"
            "class Disc : public Shape { public: Disc(int); int area(); Shape* next; }; int unit(); }",
            "shape.cc": '#include "shape.h"\nnamespace geo { void Shape::draw() { area(); } int unit() {} }\n'
            "int geo::Disc::area() { draw(); return next->area(); }\nnamespace other { int unit() { return 2; } }",
            "main.cc": '#include "shape.h"\nnamespace g = geo;\nusing namespace geo;\n'
            "int main() { Disc disc(1); disc.area(); return g::unit(); }",
        }
    )
    assert ask("Shape", "subclasses") == {"shape.geo.Disc"}
    assert ask("Disc::area") == {"shape.geo.Shape.draw", "shape.geo.Shape.area"}
    assert ask("Shape::draw") == {"shape.geo.Shape.area"}
    assert ask("main") == {"shape.geo.Disc", "shape.geo.Disc.area", "shape.geo.unit"}
    assert ask("other::unit", "callers") == set()


def test_a_broken_or_enormous_expression_leaves_the_rest_of_its_file(graph):
    chain = "x" + ".y()" * 3000
    ask = graph(
        {"a.py": "def f(): ...\ndef g(): f()\ndef (:\n", "b.js": f"function h() {{}}\nh()\n{chain}" + "\n" * 99}
    )
    assert ask("f", "callers") == {"a.g"}
    assert ask("h", "callers") == {"b.js"}
