import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { Header, type HeaderData } from "tar";
import { expect, test } from "vitest";
import { checkIntegrity } from "../../../src/modules/base/integrity.ts";
import { eventually } from "../../support/eventually.ts";
import { serve, testBase } from "./fixture.ts";

const example = Buffer.from(`let greeting;
  export function start({ name, version }) {
    greeting = "Hello from " + name + " " + version + "\\n";
    console.log("started");
  }
  export function handle({ method, url }, response) {
    console.log(method, url);
    response.end(greeting);
  }
  export const stop = () => console.log("stopped");`);
const echo = "export const handle = (request, response) => request.pipe(response)";
const swap = (version: number) => ({ bizVersion: String(version), installStrategy: "swap" });
const hash = (content: Uint8Array) => `sha256-${createHash("sha256").update(content).digest("base64")}`;

function tarball(...entries: (HeaderData & { text?: string })[]) {
  const blocks = entries.flatMap(({ text = "", ...data }) => {
    const header = Buffer.alloc(512);
    new Header({ type: "File", mode: 0o644, size: text.length, ...data }).encode(header);
    return [header, Buffer.from(text.padEnd(Math.ceil(text.length / 512) * 512, "\0"))];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

test("a module has its own variables, arguments and path", async () => {
  const { base, install, get } = await testBase();
  const code = `export function handle({ url }, response) {
    if (url === "/throw") throw new Error("no");
    response.end(JSON.stringify([url, process.env, process.argv.slice(2)]));
  }`;
  await install(code, { envs: { A: "b" }, args: ["--c"], webContextPath: "/x/y/" });
  await install(example, { bizName: "x" });
  expect((await fetch(`${base.url}/x/y/throw`)).status).toBe(500);
  expect(JSON.parse(await get("/x/y?q"))).toEqual(["/?q", { A: "b" }, ["--c"]]);
  expect(await get("/x/yz")).toBe("Hello from x 1\n");
  expect((await fetch(`${base.url}/xy`)).status).toBe(404);
  expect((await install("", { bizName: "b", webContextPath: "/x" })).message).toMatch("belongs to the module x");
});

test("loads a tarball over HTTP, with its integrity", async () => {
  const { install, get } = await testBase();
  const content = tarball(
    { path: "package/package.json", text: '{"type":"module","exports":"./lib/main.js"}' },
    { path: "package/lib/main.js", text: example.toString() },
  );
  const bizUrl = await serve((_, response) => response.end(content));
  expect((await install("", { bizUrl, integrity: hash(content) })).code).toBe("SUCCESS");
  expect(await get("/a")).toBe("Hello from a 1\n");
});

test("integrity takes the content and no other", () => {
  fc.assert(
    fc.property(fc.uint8Array(), (content) => {
      checkIntegrity(content, `${hash(Buffer.from("other"))} ${hash(content)}`);
      expect(() => checkIntegrity(Buffer.from([...content, 0]), hash(content))).toThrow("does not match");
      expect(() => checkIntegrity(content, `${hash(content)} sha512-AAAA`)).toThrow("does not match");
    }),
  );
});

test("a failed install gives its cause, and leaves only its log", async () => {
  const { install, list, logs, leftovers, folder } = await testBase();
  const missing = await serve((_, response) => response.writeHead(404).end());
  const cases: [string | Buffer, object, string][] = [
    ["console.log('one'); console.log('two'); export function start() { throw new Error('boom') }", {}, "boom"],
    ["export {", {}, "SyntaxError"],
    ["export const handle = 1", {}, "handle is no function"],
    ["", { bizUrl: missing }, "answered 404"],
    ["", { bizUrl: `file://${folder}` }, "not a regular file"],
    ["", { bizUrl: "module.js" }, "must be file:"],
    ["", { integrity: "md5-AAAA" }, "integrity must be"],
    ["", { integrity: hash(example) }, "does not match"],
    ["", { memoryLimitBytes: 1 }, "at least 16 MiB"],
    [Buffer.alloc(64 * 2 ** 20 + 1), {}, "larger than 64 MiB"],
    [gzipSync("text"), {}, "not a tar archive"],
    [tarball({ path: "package/../../../out" }), {}, "leads out"],
    [tarball({ path: "package/link", type: "SymbolicLink", linkpath: folder }), {}, "no file or folder"],
  ];
  for (const [content, more, cause] of cases) {
    expect((await install(content, more)).data).toMatchObject({
      code: "FAILED",
      message: expect.stringContaining(cause),
    });
  }
  expect(await list()).toEqual([]);
  expect(leftovers()).toHaveLength(1);
  expect((await logs()).slice(0, 3)).toEqual(["one", "two", "Error: boom"]);
});

test("start and stop have deadlines", async () => {
  const hasty = await testBase({ startMs: 200 });
  expect((await hasty.install("for (;;);")).message).toMatch("did not start: no answer within 0.2 s");
  const { install, command, logs } = await testBase({ stopMs: 50 });
  await install("export function stop() { for (;;); }");
  expect((await command("uninstallBiz", { bizName: "a", bizVersion: "1" })).code).toBe("SUCCESS");
  expect(await logs()).toEqual(["farlet: the module did not stop within 0.05 s"]);
});

/** Called often enough for V8 to optimise it. */
const hotLoop = `const kept = [];
  function loop(turns, take) { for (let i = 0; i < turns; i++) take(Array(100).fill(1)); }
  for (let i = 0; i < 100_000; i++) loop(5, (array) => (kept[0] = array));`;

test("a loop that V8 has optimised is ended at the deadline", async () => {
  const { install, command, logs } = await testBase({ stopMs: 500 });
  await install("export function stop() { for (;;) globalThis.last = Array(1000); }");
  expect((await command("uninstallBiz", { bizName: "a", bizVersion: "1" })).code).toBe("SUCCESS");
  expect(await logs()).toEqual(["farlet: the module did not stop within 0.5 s"]);
});

test.each([
  ["setImmediate(() => { throw new Error('boom') })", "boom"],
  ["process.exit(3)", "code 3"],
  ["for (const all = []; ; ) all.push(Array(1000).fill(1))", "memory limit"],
  [`${hotLoop} loop(Infinity, (array) => kept.push(array))`, "memory limit"],
])("restarts after %s, and tells farlet", async (crash, cause) => {
  const { base, beats, install, list, get } = await testBase();
  await install(`export function handle() { ${crash} }`, { memoryLimitBytes: 2 ** 24 });
  await install(example, { bizName: "b" });
  expect((await fetch(`${base.url}/a`)).status).toBe(502);
  expect(await get("/b")).toBe("Hello from b 1\n");
  await eventually(() => beats).toHaveLength(3);
  const [crashed, neighbour] = (await list())!;
  expect(crashed).toMatchObject({ bizState: "ACTIVATED", restartCount: 1 });
  expect(crashed?.bizStateRecords?.at(-2)).toMatchObject({ state: "BROKEN", message: expect.stringContaining(cause) });
  expect(neighbour?.restartCount).toBe(0);
});

test("a swap lets a streamed request finish, and keeps the old version if the new fails", async () => {
  const { base, install, list, get } = await testBase();
  await install(echo);
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  void writer.write(Buffer.from("before "));
  const open = await fetch(`${base.url}/a`, { method: "POST", body: readable, duplex: "half" });
  const swapped = install(example, swap(2));
  await eventually(() => get("/a")).toBe("Hello from a 2\n");
  await writer.write(Buffer.from("after"));
  await writer.close();
  expect(await open.text()).toBe("before after");
  expect((await swapped).data?.bizInfos).toMatchObject([{ bizVersion: "2" }]);
  expect((await install("throw 1", swap(3))).code).toBe("FAILED");
  expect(await list()).toMatchObject([{ bizVersion: "2", bizState: "ACTIVATED" }]);
});

test("swaps under load drop no request and leave no thread or folder", async () => {
  const { install, get, leftovers } = await testBase();
  const threads = () => readdirSync("/proc/self/task").length;
  await install(example);
  const before = [threads(), leftovers().length];
  const answers = new Set<string>();
  const done = new AbortController();
  const clients = [1, 2, 3].map(async () => {
    while (!done.signal.aborted) answers.add((await get("/a")).replace(/\d+/, "N"));
  });
  for (let version = 2; version < 12; version++) expect((await install(example, swap(version))).code).toBe("SUCCESS");
  done.abort();
  await Promise.all(clients);
  expect([...answers]).toEqual(["Hello from a N\n"]);
  expect([threads(), leftovers().length]).toEqual(before);
});

test("a log is bounded, outlasts a swap and can be followed", async () => {
  const { install, logs, post } = await testBase();
  await install("for (let i = 0; i < 6000; i++) console.log('line ' + i)");
  expect(await logs()).toHaveLength(5000);
  expect(await logs({ sinceMs: Date.now() + 1000 })).toEqual([]);
  const followed = await post("logs", JSON.stringify({ bizName: "a", follow: true, tailLines: 0 }));
  await install(example, swap(2));
  expect(await logs({ tailLines: 2 })).toEqual(["line 5999", "started"]);
  const reader = followed.body!.getReader();
  expect(JSON.parse(Buffer.from((await reader.read()).value).toString())).toMatchObject({ text: "started" });
  await reader.cancel();
});
