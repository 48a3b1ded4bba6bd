"""New errors and renames through gopls, and through both servers for TypeScript."""

import os
from pathlib import Path

import pytest

from support.tool_calls import edit, files_in, lay_out

OUTSIDE = (Path(__file__).parents[4] / ".outside").resolve()
pytestmark = pytest.mark.outside("language servers")

TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true, "target": "es2022", "module": "nodenext"}}',
    "cart.ts": "export function total(prices: number[]) {\r\n  return prices.length;\r\n}\r\nexport const sum = 1;\r\n"
    "export class Cart { size() { return 1; } }\r\nexport class Box { size() { return 2; } }\r\n"
    "export const add = (inner: number) => inner + sum;\r\n",
    "index.ts": 'export { total } from "./cart.js";\n',
    "user.ts": 'import { total } from "./index.js";\nimport { total as own } from "./cart.js";\ntotal; own;\n',
    "结账 页.ts": 'import { total, Box } from "./cart.js";\n\nconsole.log("总计😀", total([1]), { total }); // total\n'
    'const old: number = "x";\nnew Box().size();\n',
}
GO = {
    "go.mod": "module shop\n\ngo 1.21\n",
    "cart/cart.go": "package cart\n\nfunc Total(prices []int) int { return len(prices) }\n\nfunc Sum() {}\n\n"
    "type Cart struct{}\n\nfunc (c *Cart) Size() int { return 1 }\n\ntype Box struct{}\n\nfunc (b Box) Size() {}\n",
    "main.go": 'package main\r\n\r\nimport "shop/cart"\r\n\r\nfunc main() { println("总计😀", cart.Total(nil)) }\r\n',
}


def on_the_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*(str(OUTSIDE / folder) for folder in folders), "/usr/bin", "/bin"]))


@pytest.fixture(params=["native", "classic"])
def typescript(request, monkeypatch):
    on_the_path(monkeypatch, f"language-servers/{request.param}/node_modules/.bin", "node/bin")


@pytest.fixture
def go(monkeypatch):
    on_the_path(monkeypatch, "language-servers/go/bin")
    monkeypatch.setenv("GOPROXY", "off")
    monkeypatch.setenv("CGO_ENABLED", "0")


async def test_typescript_errors_in_an_untouched_file_are_told_and_old_ones_are_not(typescript, working_on):
    hands = await working_on(TYPESCRIPT)
    told = await hands.told_after(edit("cart.ts", "prices: number[]", "prices: number[], tax: number"))
    assert "1 new error" in told and "结账 页.ts:3: Expected 2 arguments" in told
    assert await hands.told_after(edit("结账 页.ts", "import", "\n\nimport")) == ""
    new = 'import express from "express";\n\nexpress().get("/", (request) => request);\nlet n: string = 1;\n'
    told = await hands.told_after(edit("new.ts", "", new))
    assert "1 new error" in told and "new.ts:4" in told


async def test_a_rename_reaches_hundreds_of_files_without_a_project_file(typescript, working_on, project):
    users = {f"user{number}.js": 'import { total } from "./cart.js";\ntotal();\n' for number in range(230)}
    hands = await working_on({"cart.js": "export function total() {}\n", **users})
    done = await hands.rename_symbol(path="cart.js", symbol="total", new_name="amount")
    assert done.status == "ok", done.text
    assert [name for name in users if "total" in (project / name).read_text()] == []
    lay_out(project, {f"more{number}.js": "amount();\n" for number in range(800)})
    done = await hands.rename_symbol(path="cart.js", symbol="amount", new_name="total")
    assert "Nothing was renamed, because 1,031 files" in done.text and "jsconfig.json" in done.text


async def test_typescript_is_renamed_exactly(typescript, working_on, project):
    hands = await working_on(TYPESCRIPT)
    before = files_in(project)
    assert "cart.ts:5" in (await hands.rename_symbol(path="cart.ts", symbol="size", new_name="count")).text
    for symbol, new_name in [("Cart", "Box"), ("sum", "inner"), ("Box", "old")]:
        done = await hands.rename_symbol(path="cart.ts", symbol=symbol, new_name=new_name)
        assert "Nothing was renamed" in done.text, done.text
    assert files_in(project) == before
    await hands.rename_symbol(path="cart.ts", symbol="Box.size", new_name="count")
    done = await hands.rename_symbol(path="结账 页.ts", symbol="total", new_name="amount")
    assert done.status == "ok", done.text
    expected = TYPESCRIPT["cart.ts"].replace("total", "amount").replace("size() { return 2", "count() { return 2")
    assert (project / "cart.ts").read_bytes() == expected.encode()
    for name in ("index.ts", "user.ts"):
        assert (project / name).read_text() == TYPESCRIPT[name].replace("total", "amount")
    assert (project / "结账 页.ts").read_text() == (
        'import { amount, Box } from "./cart.js";\n\nconsole.log("总计😀", amount([1]), { total: amount }); // total\n'
        'const old: number = "x";\nnew Box().count();\n'
    )


async def test_go_errors_in_another_package_are_told_and_old_ones_are_not(go, working_on):
    hands = await working_on(GO | {"old.go": 'package main\n\nvar old int = "x"\n'})
    told = await hands.told_after(edit("cart/cart.go", "prices []int", "prices []int, tax int"))
    assert "1 new error" in told and "main.go:5: not enough arguments" in told
    assert await hands.told_after(edit("old.go", "var", "// A line.\nvar")) == ""
    told = await hands.told_after(edit("new.go", "", "package main\n\nvar fresh = nothing\n"))
    assert "1 new error" in told and "new.go:3" in told


async def test_go_is_renamed_exactly(go, working_on, project):
    hands = await working_on(GO)
    assert "clash" in (await hands.rename_symbol(path="cart/cart.go", symbol="Total", new_name="Sum")).text
    assert "cart.go:13" in (await hands.rename_symbol(path="cart/cart.go", symbol="Size", new_name="Count")).text
    await hands.rename_symbol(path="cart/cart.go", symbol="Cart.Size", new_name="Count")
    await hands.rename_symbol(path="main.go", symbol="cart.Total", new_name="Amount")
    for name in ("cart/cart.go", "main.go"):
        expected = GO[name].replace("Total", "Amount").replace("Cart) Size", "Cart) Count")
        assert (project / name).read_bytes() == expected.encode()


async def test_a_server_works_in_the_sandbox(go, working_on, monkeypatch):
    hands = await working_on(GO, {"commands.sandbox": True, "permissions.add_dirs": [str(OUTSIDE)]})
    assert "main.go:5" in await hands.told_after(edit("cart/cart.go", "prices []int", "prices []int, tax int"))
    assert hands.agent.context().workspace.sandbox


async def test_a_server_for_javascript_downloads_no_types(typescript, working_on, tmp_path, monkeypatch):
    lay_out(tmp_path, {"bin/npm": f"#!/bin/sh\ntouch '{tmp_path}/ran'\n"})
    (tmp_path / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    hands = await working_on({"app.js": 'const express = require("express");\nfunction serve() {}\nserve();\n'})
    assert (await hands.rename_symbol(path="app.js", symbol="serve", new_name="run")).status == "ok"
    assert not (tmp_path / "ran").exists()
