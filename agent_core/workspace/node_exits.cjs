// Loaded into `node --test`, which calls a file passed if it exits with 0, whatever became of its remaining tests.
if (process.env.NODE_TEST_CONTEXT && process.env.NODE_OPTIONS) {
  // The programs that the tests start may exit as they like.
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/ ?--require "[^"]*node_exits\.cjs"/g, "");
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
  const fs = require("fs"), file = process.argv[1];
  let drained = false;
  process.on("beforeExit", () => { drained = true; });
  process.on("exit", (code) => {
    if (code || drained) return;
    Error.stackTraceLimit = 20;
    const frames = String(new Error().stack).split("\n");
    const caller = frames[frames.findIndex((frame) => /\bexit \(node:/.test(frame)) + 1];
    if (caller.includes("node:internal/test_runner/") && process.execArgv.join().includes("--test-force-exit")) return;
    // A plain script has no tests that could be left over.
    const isLoaded = process.moduleLoadList.includes("NativeModule test");
    if (!isLoaded && !(fs.existsSync(file) && fs.readFileSync(file, "utf8").includes("node:test"))) return;
    fs.writeSync(2, `\nError: process.exit() ended this file before its tests did.\n${caller}\n`);
    process.exitCode = 1;
  });
}
