// Pods on the real Node.js base.

import { rmSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, type TestContext } from "vitest";
import { startBase } from "../../../src/modules/base/base.ts";
import { temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { eventsOf, useModules, waitingFor } from "../../support/modules-fixture.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { freePort, listenOnAnyPort } from "../../support/ports.ts";

const dir = temporaryDir();
const [token, tokenFile] = [uniqueName("a-token-of-some-length"), join(dir, "token")];
writeFileSync(tokenFile, `${token}\n`);
const modules = useModules({ http: { tokenFile }, pollInterval: "10s", orphanGrace: "0s" });

function moduleThat(source: string) {
  const file = join(dir, `${uniqueName("module")}.js`);
  writeFileSync(file, source);
  return pathToFileURL(file).href;
}
const answering = (word: string) =>
  moduleThat(`console.log("${word} started");
    export const handle = ({ url }, response) => url === "/crash" ? process.exit(3) : response.end("${word} " + process.env.WHO);`);

test("a module runs, logs, is swapped under load, survives a bad image and a crash, and goes", async () => {
  const { pods } = modules;
  const base = await startBase({ farlet: modules.urls.http, token, identity: uniqueName("node") });
  onTestFinished(() => base.stop());
  const node = `vnode.${base.identity}.${modules.env}`;
  const ask = async (path = "") => (await fetch(`${base.url}/hello${path}`)).text();
  const name = await modules.run(
    { node },
    { name: "hello", image: answering("one"), env: [{ name: "WHO", value: "pod" }] },
  );
  const first = firstContainer(await pods.ready(name))!;
  expect(await ask()).toBe("one pod");
  await eventually(() => pods.logs(name)).toBe("one started\n");

  await pods.kubectl(["set", "image", `pod/${name}`, `hello=${moduleThat("throw new Error('no good')")}`]);
  await eventually(async () => (await pods.events(name)).map(({ message }) => message).join()).toContain("no good");
  expect(firstContainer(await pods.get(name))).toMatchObject({ ready: true, imageID: first.imageID });

  const answers = new Set<string>();
  const load = (async () => {
    while (!answers.has("two pod")) answers.add(await ask());
  })();
  const image = answering("two");
  await Promise.all([load, pods.kubectl(["set", "image", `pod/${name}`, `hello=${image}`])]);
  expect([...answers]).toEqual(["one pod", "two pod"]);
  await pods.until(
    name,
    (pod) => firstContainer(pod)?.imageID.startsWith(image) && firstContainer(pod)?.restartCount === 1,
  );

  await ask("/crash").catch(() => {});
  await eventually(async () => (await pods.logs(name)).match(/two started/g)).toHaveLength(2);
  await eventually(ask).toBe("two pod");
  await pods.kubectl(["delete", "pod", name]);
  expect((await fetch(`${base.url}/hello`)).status).toBe(404);
  await base.stop();
  await eventually(() => modules.getNode(node)).toBeUndefined();
});

test("a module waits for its Secret, outlives it across a restart of farlet, and a new pod gets the new value", async () => {
  const { pods } = modules;
  const base = await startBase({ farlet: modules.urls.http, token, identity: uniqueName("node") });
  onTestFinished(() => base.stop());
  const node = `vnode.${base.identity}.${modules.env}`;
  const ask = async () => (await fetch(`${base.url}/hello`)).text();
  const container = { name: "hello", image: answering("hi"), envFrom: [{ secretRef: { name: "who" } }] };
  const name = await modules.run({ node }, container);
  await pods.until(name, (pod) => firstContainer(pod)?.state?.waiting?.reason === "CreateContainerConfigError");
  await pods.kubectl(["create", "secret", "generic", "who", "--from-literal=WHO=old"]);
  await pods.ready(name);

  await modules.farlet.kill();
  await pods.kubectl(["delete", "secret", "who"]);
  await modules.farlet.start();
  await pods.ready(await modules.run({ node }, { name: "other", image: answering("other") }));
  expect(await ask()).toBe("hi old");

  await pods.kubectl(["create", "secret", "generic", "who", "--from-literal=WHO=new"]);
  await modules.run({ node }, container);
  await eventually(ask).toBe("hi new");
});

test("a base with another token is not Ready and says why, and one with a taken identity is refused", async () => {
  const identity = uniqueName("node");
  const stranger = await startBase({ farlet: modules.urls.http, token: uniqueName("another-long-token"), identity });
  onTestFinished(() => stranger.stop());
  const readiness = async () => condition(await modules.getNode(`vnode.${identity}.${modules.env}`), "Ready");
  await eventually(readiness).toMatchObject({
    reason: "TokenRefused",
    message: expect.stringContaining("http.tokenFile"),
  });

  const settings = { farlet: modules.urls.http, token, identity: uniqueName("node") };
  const first = await startBase(settings);
  onTestFinished(() => first.stop());
  await modules.pods.ready(
    await modules.run({ node: `vnode.${first.identity}.${modules.env}` }, { name: "a", image: answering("a") }),
  );
  const second = await startBase(settings);
  onTestFinished(() => second.stop());
  await eventually(() => modules.farlet.log).toContain(`port ${first.commandPort}, has this identity`);
});

async function nodeBase({ onTestFinished: finished }: TestContext, farlet = modules.urls.http) {
  const base = await startBase({ farlet, token, identity: uniqueName("node") });
  finished(() => base.stop());
  const ask = async (path: string) => (await fetch(base.url + path)).text();
  return { ...base, node: `vnode.${base.identity}.${modules.env}`, port: Number(new URL(base.url).port), ask };
}

const announce = (heartbeat: object) =>
  fetch(`${modules.urls.http}/heartbeat`, { method: "POST", body: JSON.stringify(heartbeat) });

describe.concurrent("on a Node.js base", () => {
  const often = { periodSeconds: 1, timeoutSeconds: 2, failureThreshold: 2 };

  test("a Secret reaches its module, and neither the network nor a base without the token", async (context) => {
    const { pods } = modules;
    const password = uniqueName("password");
    await pods.kubectl(["create", "secret", "generic", "hidden", `--from-literal=WHO=${password}`]);
    const container = { name: "hello", image: answering("hi"), envFrom: [{ secretRef: { name: "hidden" } }] };
    let overheard = "";
    const network = createServer((near) => {
      const far = connect(base.commandPort, "127.0.0.1");
      for (const side of [near, far]) side.on("error", () => {}).on("data", (chunk) => (overheard += chunk));
      near.pipe(far).pipe(near);
    });
    const port = await listenOnAnyPort(network);
    const relay = createHttpServer(
      (call, answer) =>
        void json(call).then((beat) => announce({ ...(beat as object), port }).then(() => answer.end())),
    );
    const base = await nodeBase(context, `http://127.0.0.1:${await listenOnAnyPort(relay)}`);
    const tokenless = createHttpServer((call, answer) => {
      call.on("data", (chunk) => (overheard += chunk)).on("end", () => answer.end('{"code":"SUCCESS","data":[]}'));
    });
    context.onTestFinished(() => void [network, relay, tokenless].map((server) => server.close()));

    const name = await modules.run(base, container);
    await pods.ready(name);
    expect(await base.ask("/hello")).toBe(`hi ${password}`);
    expect(await pods.logs(name)).toBe("hi started\n");
    expect(overheard).not.toBe("");
    expect(overheard).not.toMatch(new RegExp(`${password}|hi started`));

    const baseMetadata = { identity: uniqueName("plain") };
    await announce({ baseMetadata, state: "activated", runtime: "nodejs", port: await listenOnAnyPort(tokenless) });
    const refused = await modules.run({ node: `vnode.${baseMetadata.identity}.${modules.env}` }, container);
    expect((await waitingFor(pods, refused, "BaseUnreachable")).message).toContain("speaks no TLS");
    expect(overheard).not.toContain(password);
  });

  test("another namespace gets neither a module's name, nor its requests, nor its log", async (context) => {
    const { pods, others } = modules;
    const base = await nodeBase(context);
    const first = await modules.run(base, { name: "api", image: answering("first") });
    await pods.ready(first);
    const second = await modules.runIn(others, base, { name: "api", image: answering("second") });
    await waitingFor(others, second, "NameTaken");
    const inner = await modules.runIn(others, base, { name: "inner", image: moduleThat("throw 1") });
    await others.kubectl(["annotate", "pod", inner, "path.module.farlet.io/inner=/api/users"]);
    await eventually(() => eventsOf(others, inner)).toContain("overlaps /api, which belongs to a module of another");
    expect(await base.ask("/api/users")).toBe("first undefined");
    expect(firstContainer(await pods.ready(first))?.restartCount).toBe(0);

    await pods.kubectl(["delete", "pod", first]);
    await others.ready(second);
    expect(await others.logs(second)).toBe("second started\n");
  });

  test.for(["httpGet", "tcpSocket"])(
    "a module that hangs fails its %s probe, and is restarted",
    async (kind, context) => {
      const { pods } = modules;
      const base = await nodeBase(context);
      const image = moduleThat(`export function handle({ url }, response) {
      if (url === "/hang") { console.log("hanging"); for (;;); }
      response.writeHead(url === "/up" ? 200 : 404).end("up");
    }`);
      const action =
        kind === "httpGet" ? { httpGet: { port: base.port, path: "/a/up" } } : { tcpSocket: { port: "base" } };
      const name = await modules.run(base, { name: "a", image, livenessProbe: { ...action, ...often } });
      await pods.ready(name);
      const hung = base.ask("/a/hang");
      const pod = await pods.until(
        name,
        (now) => firstContainer(now)?.restartCount === 1 && firstContainer(now)?.ready,
      );
      expect(firstContainer(pod)?.lastState?.terminated).toMatchObject({ exitCode: 137, reason: "Error" });
      expect([await hung, await base.ask("/a/up")]).toEqual(["the module gave no answer\n", "up"]);
      await eventually(() => eventsOf(pods, name)).toMatch(/Liveness probe failed.*failed liveness probe/s);
      expect(await pods.logs(name, "--previous")).toMatch(/^hanging\n/);
    },
  );

  test("a new pod gets the requests only once it has passed its startup and readiness probes", async (context) => {
    const { pods } = modules;
    const base = await nodeBase(context);
    const old = await modules.run(base, { name: "a", image: answering("old") });
    await pods.ready(old);
    const gates = temporaryDir();
    const image = moduleThat(`import { existsSync } from "node:fs";
      export const handle = ({ url }, response) => response.writeHead(existsSync("${gates}" + url) ? 200 : 503).end("new");`);
    const probe = (path: string) => ({ httpGet: { port: "base", path }, ...often, failureThreshold: 1 });
    const startupProbe = { ...probe("/started"), failureThreshold: 1000 };
    const name = await modules.run(base, { name: "a", image, startupProbe, readinessProbe: probe("/ready") });
    await pods.until(name, (pod) => firstContainer(pod)?.state?.running && !firstContainer(pod)?.started);
    writeFileSync(join(gates, "started"), "");
    await eventually(() => eventsOf(pods, name)).toContain(
      "Readiness probe failed: HTTP probe failed with statuscode: 503",
    );
    await pods.until(name, (pod) => firstContainer(pod)?.started && !firstContainer(pod)?.ready);
    expect(await base.ask("/a")).toBe("old undefined");
    await pods.ready(old);

    writeFileSync(join(gates, "ready"), "");
    await pods.ready(name);
    expect(await base.ask("/a")).toBe("new");
    await waitingFor(pods, old, "Superseded");
    rmSync(join(gates, "ready"));
    expect(firstContainer(await pods.ready(name, "False"))?.restartCount).toBe(0);
  });

  test("a probe follows a redirect within its module", async (context) => {
    const image = moduleThat(`export const handle = ({ url }, response) =>
      response.writeHead({ "/": 302, "/home": 200 }[url] ?? 404, { location: "/a/home" }).end();`);
    const readinessProbe = { httpGet: { port: "base", path: "/" }, ...often };
    await modules.pods.ready(await modules.run(await nodeBase(context), { name: "a", image, readinessProbe }));
  });

  test("a module is Ready while its gRPC health service says so", async (context) => {
    const { pods } = modules;
    const [base, port] = [await nodeBase(context), await freePort()];
    const image = moduleThat(`import { createServer } from "node:http2";
      let status = 1;
      createServer((request, response) => {
        response.writeHead(200, { "content-type": "application/grpc" }).addTrailers({ "grpc-status": "0" });
        response.end(Buffer.of(0, 0, 0, 0, 2, 8, status));
      }).listen(${port}, "127.0.0.1");
      export const handle = (request, response) => response.end(String((status = 2)));`);
    const name = await modules.run(base, { name: "a", image, readinessProbe: { grpc: { port }, ...often } });
    await pods.ready(name);
    await base.ask("/a");
    await pods.ready(name, "False");
    await eventually(() => eventsOf(pods, name)).toContain('service unhealthy (responded with "NOT_SERVING")');
  });

  test("a probe that runs a command is refused", async (context) => {
    const container = { name: "a", image: answering("a"), readinessProbe: { exec: { command: ["true"] } } };
    const name = await modules.run(await nodeBase(context), container);
    const { message } = await waitingFor(modules.pods, name, "UnsupportedFeature");
    expect(message).toContain("spec.containers[0].readinessProbe.exec cannot be honoured");
  });

  test.for([
    [
      "throws",
      "export function start() {\nconsole.log('before');\nthrow new Error('boom') }",
      /^before\nError: boom\n +at .*:3:7/,
    ],
    [
      "has a syntax error",
      "const one = 1;\nconst two = ;",
      /module\.mjs:2\nconst two = ;\n +\^\nSyntaxError.*: Unexpected token/,
    ],
  ] as const)("a first start that %s shows in kubectl logs", async ([, source, log], context) => {
    const { pods } = modules;
    const name = await modules.run(await nodeBase(context), { name: "a", image: moduleThat(source) });
    expect((await waitingFor(pods, name, "InstallFailed")).message).toMatch(/boom|module\.mjs:2/);
    expect(await pods.logs(name)).toMatch(log);
    expect(await pods.logs(name, "--previous")).toMatch(log);
  });

  test.for([
    ["its heap", "export function handle() { for (const all = []; ; ) all.push(Array(1000).fill(1)) }"],
    ["Buffers", "export function handle() { globalThis.kept = Buffer.alloc(2 ** 26) }"],
  ])("a module that fills %s past its limit is OOMKilled", async ([, source], context) => {
    const { pods } = modules;
    const base = await nodeBase(context);
    await eventually(async () => (await modules.getNode(base.node))?.status?.capacity?.cpu).toBeDefined();
    const resources = { limits: { memory: "32Mi" } };
    const name = await modules.run(base, { name: "a", image: moduleThat(source), resources });
    await pods.ready(name);
    expect(await base.ask("/a")).toBe("the module gave no answer\n");
    const pod = await pods.until(name, (now) => firstContainer(now)?.restartCount === 1);
    expect(firstContainer(pod)?.lastState?.terminated).toMatchObject({ reason: "OOMKilled", exitCode: 137 });
  });
});
