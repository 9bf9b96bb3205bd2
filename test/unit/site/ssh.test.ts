import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { builtIn } from "../../../src/app/built-in.ts";
import { resolveConfig } from "../../../src/config/resolve.ts";
import { pathForHub } from "../../../src/pods/client/network/hub-calls.ts";
import { isRefusal } from "../../../src/site/ssh/client.ts";
import { readDatagrams, writeDatagram } from "../../../src/site/ssh/datagrams.ts";
import { whyUnfit } from "../../../src/site/ssh/install.ts";
import { Logins, RefusedError } from "../../../src/site/ssh/logins.ts";
import { passOn } from "../../../src/site/wire.ts";
import { storagePlaces } from "../../../src/storage/place.ts";
import { createLogger } from "../../../src/telemetry/logger.ts";

const resolve = (providers: object[], more: object = {}) =>
  resolveConfig({ providers, ...more }, { baseDir: "/", ...builtIn });
const hpc = { type: "slurm", node: "hpc", ssh: "me@login", workDir: "/scratch/me" };

test("datagrams come as they were sent, however the stream is cut", async () => {
  const datagrams = fc.array(fc.uint8Array({ maxLength: 600, size: "max" }), { maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(datagrams, fc.integer({ min: 1, max: 700 }), async (sent, step) => {
      const [whole, cut, taken] = [new PassThrough(), new PassThrough(), [] as Uint8Array[]];
      for (const one of sent) writeDatagram(whole, Buffer.from(one));
      const bytes = Buffer.concat(await whole.end().toArray());
      readDatagrams(cut, (one) => taken.push(new Uint8Array(one)));
      for (let at = 0; at < bytes.length; at += step) cut.write(bytes.subarray(at, at + step));
      await setImmediate();
      expect(taken).toEqual(sent);
    }),
  );
});

test("a hub reads only what Services and names need, whatever its path is spelt like", () => {
  const parts = fc.constantFrom(
    ..."/api /v1 /services /namespaces /nodes /secrets /x /.. /%2e%2e / // /proxy ?watch=1 #".split(" "),
  );
  fc.assert(
    fc.property(fc.array(parts, { maxLength: 4 }), (rest) => {
      const path = pathForHub("GET", `/api/v1${rest.join("")}`, "hpc-main");
      expect(path ?? "/api/v1/services?").toMatch(
        /^\/api\/v1\/(services\?|namespaces\?|nodes\?.*fieldSelector=metadata.name%3Dhpc-main)/,
      );
    }),
  );
  expect(pathForHub("GET", "/api/v1/services?watch=1", "n")).toBe("/api/v1/services?watch=1");
  expect(pathForHub("GET", "/api/v1/nodes/", "")).toBeUndefined();
  expect(pathForHub("DELETE", "/api/v1/services", "n")).toBeUndefined();
});

test.for([
  ["me@login: Permission denied (publickey,keyboard-interactive).", true],
  ["Host key verification failed.", true],
  ["This account is currently not available.", true],
  ["ssh: connect to host login port 22: Connection refused", false],
  ["kex_exchange_identification: read: Connection reset by peer", false],
  ["me@jump: Permission denied (publickey).; Connection closed by UNKNOWN port 65535", true],
] as const)("whether a login counts against the account: %s", ([words, counts]) => {
  expect(isRefusal(words)).toBe(counts);
});

test("one refusal holds for all links of an account until the credentials change, and an install holds up none", async () => {
  let [mark, tries] = ["old key", 0];
  const logins = new Logins(async () => mark);
  const refused = () => logins.attempt(() => (tries++, Promise.reject(new RefusedError("Permission denied."))));
  await Promise.all([1, 2, 3].map(() => expect(refused()).rejects.toThrow("Permission denied. farlet tries again")));
  expect(tries).toBe(1);
  mark = "new key";
  void logins.attempt((answered) => new Promise(() => answered()));
  expect(await logins.attempt(async () => "connected")).toBe("connected");
});

test("only a whole log line of a site's is passed on", () => {
  const stream = new PassThrough();
  const log = createLogger({ stream, format: "text" });
  for (const line of ['["info"]', '["info",null,"x"]', '["warn",{},{}]', '["child",{},"x"]', "Welcome"])
    expect(passOn(line, log), line).toBe(false);
  expect(passOn('["info",{"a":1},"pulled"]', log)).toBe(true);
  expect(String(stream.read())).toContain("pulled");
});

test("a site that cannot run the programs is told why", () => {
  expect(whyUnfit("Linux x86_64", "glibc 2.28", "x64")).toBeUndefined();
  expect(whyUnfit("Linux x86_64", "glibc 2.17", "x64")).toMatch(/has glibc 2.17, .* need glibc 2.28/);
  expect(whyUnfit("Linux x86_64", "", "x64")).toContain("has no glibc");
  expect(whyUnfit("Linux ppc64le", "glibc 2.34", "x64")).toMatch(/is Linux ppc64le, .* for Linux x86_64/);
});

test.for([
  [[{ ...hpc, ssh: "-oProxyCommand=x" }], {}, /ssh.*must be a destination/],
  [[{ ...hpc, workDir: "farlet" }], {}, /workDir.*must be absolute/],
  [[{ ...hpc, scratchDir: "~/tmp" }], {}, /scratchDir.*must be absolute/],
  [[{ ...hpc, ssh: undefined, sshConfig: "x" }], {}, /sshConfig.*needs the key ssh/],
  [[{ type: "local", workDir: "/x" }], {}, /workDir.*needs the key ssh/],
  [[hpc, { ...hpc, node: "hpc-b" }], {}, /begin with hpc- are for the partitions/],
  [[hpc], { storage: { path: "/x" } }, /storage.*move this key into the entry/],
  [
    ["a", "b"].map((node) => ({ ...hpc, node, storage: { path: "/x", className: "c" } })),
    {},
    /className.*give each its own/,
  ],
  [["a", "b"].map((node) => ({ ...hpc, node, storage: { path: "/x" } })), {}, /path.*give each its own folder/],
] as const)("a configuration is refused: %j %j", async ([providers, more, message]) => {
  await expect(resolve([...providers], more)).rejects.toThrow(message);
});

test("pods beyond SSH outlast any outage, and each site's class has its entry's name", async () => {
  const config = await resolve([
    { ...hpc, storage: { path: "/v" } },
    { type: "local", ssh: "box" },
  ]);
  expect(config.providers.map(({ outageToleranceMs }) => outageToleranceMs)).toEqual([Infinity, Infinity]);
  expect(storagePlaces(config)).toMatchObject([{ className: "farlet-hpc", ssh: { destination: "me@login" } }]);
});
