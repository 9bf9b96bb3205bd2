import { EventEmitter, on, once } from "node:events";
import { PassThrough } from "node:stream";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import type { LogOptions } from "../../../src/sdk/provider.ts";
import { selectLogLines } from "../../../src/sdk/provider/log-lines.ts";
import { cluster } from "../../support/cluster.ts";
import { callKubelet, openKubelet } from "../../support/kubelet-port.ts";
import { addNode, admin, stalled, startServer } from "./fixture.ts";

const namespace = await cluster.createNamespace("logs");
const server = await startServer();
const node = await addNode(server, namespace);
const status = node.pod.status!.containerStatuses![0]!;
const path = `/containerLogs/${node.path}`;
const lines = [
  { time: new Date("2020-01-01T00:00:00Z"), text: "one" },
  { time: new Date("2021-01-01T00:00:00Z"), text: "twö" },
  { time: new Date(), text: "three" },
];
afterAll(async () => {
  await node.remove();
  await server.close();
});
beforeEach(() => {
  Object.assign(status, { state: { running: {} }, lastState: undefined });
  node.streams.logs = (_pod, _container, options) =>
    selectLogLines(options.previous ? lines.slice(0, 1) : lines, options);
});

const logs = (...flags: string[]) => cluster.kubectl(["logs", ...node.target, ...flags]);

test.for([
  [[], "one\ntwö\nthree\n"],
  [["--follow"], "one\ntwö\nthree\n"],
  [["--tail=1"], "three\n"],
  [["--tail=0"], ""],
  [["--since=1h"], "three\n"],
  [["--since-time=2020-06-01T00:00:00Z"], "twö\nthree\n"],
  [["--limit-bytes=8"], "one\ntwö"],
  [["--timestamps", "--limit-bytes=35"], "2020-01-01T00:00:00.000000000Z one\n"],
] as const)("kubectl logs %j", async ([flags, expected]) => {
  expect(await logs(...flags)).toBe(expected);
});

test("--previous needs an instance that has ended", async () => {
  await expect(logs("--previous")).rejects.toThrow(/previous terminated container "main" in pod ".*" not found/);
  status.lastState = { terminated: { exitCode: 1 } };
  expect(await logs("--previous")).toBe("one\n");
});

test("kubectl shows why there is no log", async () => {
  node.streams.logs = () => new PassThrough().destroy(new Error("the disk is gone"));
  await expect(logs()).rejects.toThrow("(BadRequest): the disk is gone");
  await expect(logs("--follow")).rejects.toThrow("(BadRequest): the disk is gone");
  status.state = { waiting: { reason: "ContainerCreating" } };
  await expect(logs()).rejects.toThrow("is waiting to start: ContainerCreating");
  node.streams.logs = undefined;
  await expect(logs()).rejects.toThrow("provider test does not support logs");
});

test("answers with the kubelet's codes", async () => {
  const paths = [
    `${path}?tailLines=x`,
    `${path}?tailLines=-1`,
    `${path}x`,
    `/containerLogs/${namespace}/none/main`,
    "/containerLogs/a/%zz/c",
  ];
  const answers = await Promise.all(paths.map((each) => callKubelet(node.port, each, admin)));
  expect(answers.map(({ code }) => code)).toEqual([400, 422, 404, 404, 400]);
  expect((await callKubelet(node.port, path, admin, { method: "DELETE" })).code).toBe(405);
});

test("a follower gets lines as they come, and frees the reader when it goes", async () => {
  const log = new PassThrough();
  let options!: LogOptions;
  node.streams.logs = (_pod, _container, given) => ((options = given), log);
  const child = cluster.spawnKubectl(["logs", "--follow", ...node.target]);
  onTestFinished(() => void child.kill("SIGKILL"));
  for (const line of ["first\n", "second\n"]) {
    log.write(line);
    expect(String((await once(child.stdout, "data"))[0])).toBe(line);
  }
  child.kill("SIGKILL");
  await expect.poll(() => options.signal.aborted && log.destroyed).toBe(true);
});

test("a quiet follow gets its headers, and its iterator is closed while it waits", async () => {
  const emitter = new EventEmitter();
  node.streams.logs = () => on(emitter, "line") as never;
  const response = await openKubelet(node.port, `${path}?follow=true`, admin);
  expect([response.statusCode, emitter.listenerCount("line")]).toEqual([200, 1]);
  response.destroy();
  await expect.poll(() => emitter.listenerCount("line")).toBe(0);
});

test("limitBytes ends a follow", async () => {
  const log = new PassThrough();
  log.write("abcdef");
  node.streams.logs = () => log;
  expect(await logs("--follow", "--limit-bytes=6")).toBe("abcdef");
  expect(log.destroyed).toBe(true);
});

test("an error after the first byte is not taken for the end", async () => {
  node.streams.logs = async function* () {
    yield "so far\n";
    throw new Error("lost");
  };
  const response = await openKubelet(node.port, path, admin);
  let body = "";
  await expect(async () => {
    for await (const chunk of response) body += chunk;
  }).rejects.toThrow("aborted");
  expect(body).toBe("so far\nfarlet: the log broke off: lost\n");
  expect((await cluster.tryKubectl(["logs", ...node.target])).stdout).toBe(body);
});

test("a slow reader holds the backend back", async () => {
  let mebibytes = 0;
  let closed = false;
  node.streams.logs = async function* () {
    try {
      while (mebibytes++ < 500) yield Buffer.alloc(1 << 20);
    } finally {
      closed = true;
    }
  };
  const response = await openKubelet(node.port, path, admin);
  await expect.poll(stalled(() => mebibytes)).toBe(true);
  expect(mebibytes).toBeLessThan(100);
  response.destroy();
  await expect.poll(() => closed).toBe(true);
});
