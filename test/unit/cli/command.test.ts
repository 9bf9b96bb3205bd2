import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { folderWith } from "../config/fixtures.ts";

const main = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const patiently = { timeout: 45_000 };
const simulated = { "farlet.yaml": "providers: [type: simulated]" };
const withoutCluster = ["run", "-c", "farlet.yaml", "--kubeconfig", "gone.yaml"];

/** The environment is bare, so that no cluster of the person who runs the tests can be found. */
function launch(program: string, args: string[], files = {}, env = {}) {
  const cwd = folderWith(files);
  const child = spawn(program, args, { cwd, env: { PATH: process.env.PATH, HOME: cwd, ...env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (output.stdout += chunk));
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, output, ended };
}

const farlet = (args: string[], files = {}) => launch(process.execPath, [main, ...args], files);

const records = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("--version is the package's, from the executable itself", async () => {
  const { version } = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));
  expect(await launch(main, ["--version"]).ended).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
});

test.each([
  ["--help", /run \[options\].*dev \[options\].*Examples/s],
  ["run --help", /--kubeconfig.*--log-format.*Examples/s],
  ["help dev", /--once.*--bin-dir.*Examples/s],
])("%s", async (line, text) => {
  expect(await farlet(line.split(" ")).ended).toEqual({ code: 0, stdout: expect.stringMatching(text), stderr: "" });
});

test.each([
  [[], "Usage: farlet"],
  [["rnu"], "Did you mean run?"],
  [["run"], "'-c, --config <file>' not specified"],
  [["run", "-c", "a", "--log-level", "loud"], "debug, info, warn, error"],
  [["run", "-c", "a", "--kubeconfig", ""], "'--kubeconfig <file>' is empty"],
  [["rollout", "undo", "web", "--context="], "'--context <name>' is empty"],
  [["run", "-c", "gone.yaml"], "gone.yaml: the configuration file does not exist"],
])("%j exits with 2", async (args, text) => {
  expect(await farlet(args).ended).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(text) });
});

test("a bad configuration is told in full before anything starts", async () => {
  const files = { "farlet.yaml": "providers:\n  - type: simulated\n    cuont: 3\n  - type: locl\n" };
  expect(await farlet(withoutCluster, files).ended).toEqual({
    code: 2,
    stdout: "",
    stderr: `farlet.yaml:3:5: providers[0].cuont: unknown key; did you mean "count"?
farlet.yaml:4:11: providers[1].type: unknown provider "locl"; did you mean "local"?
`,
  });
});

test("a fatal error is one JSON line, and its stack comes only at level debug", async () => {
  const { code, stderr } = await farlet([...withoutCluster, "--log-level", "warn"], simulated).ended;
  expect(code).toBe(1);
  expect(records(stderr)).toEqual([
    { level: "error", time: expect.any(String), msg: expect.stringContaining("gone.yaml") },
  ]);
  const debug = await farlet([...withoutCluster, "--log-level", "debug"], simulated).ended;
  expect(records(debug.stderr).at(-1).stack).toMatch(/\n +at /);
});

// Other systems' `script` takes other options.
describe.runIf(spawnSync("script", ["--version"], { encoding: "utf8" }).stdout?.includes("util-linux"))(
  "on a terminal",
  () => {
    test.each([
      ["", {}, "\u001b[31mERROR\u001b[0m "],
      ["", { NO_COLOR: "1" }, " INFO  starting version="],
      ["--log-format json", {}, '{"level":"error"'],
    ])("%j with %j logs %j", async (flags, env, text) => {
      const command = `"$NODE" "$MAIN" ${withoutCluster.join(" ")} ${flags}`;
      const paths = { NODE: process.execPath, MAIN: main };
      const { ended } = launch("script", ["-qec", command, "/dev/null"], simulated, { ...paths, ...env });
      expect(await ended).toMatchObject({ code: 1, stdout: expect.stringContaining(text) });
    });
  },
);

describe("while the API server is out of reach", () => {
  /** Runs a provider that leaves a timer, against a port that drops each connection. */
  async function start(preamble = "") {
    const calls = { count: 0 };
    const server = createServer((socket) => {
      calls.count++;
      socket.destroy();
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    const kubeconfig = {
      clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${(server.address() as AddressInfo).port}` } }],
      users: [{ name: "u", user: { token: "t" } }],
      contexts: [{ name: "chosen", context: { cluster: "c", user: "u" } }],
    };
    const running = farlet(["run", "-c", "farlet.yaml", "--kubeconfig", "kube.json", "--context", "chosen"], {
      "kube.json": JSON.stringify(kubeconfig),
      "farlet.yaml": "kubeconfig: overridden\ncontext: overridden\nproviders: [type: ./own.mjs]",
      "own.mjs": `${preamble}; setInterval(() => {}, 1000); export default { type: "own", start() {} };`,
    });
    return { ...running, calls };
  }

  test.each(["SIGINT", "SIGTERM", "SIGHUP"] as const)("%s stops it, though a timer is left", async (signal) => {
    const { child, ended, calls } = await start();
    await expect.poll(() => calls.count, patiently).toBeGreaterThan(0);
    child.kill(signal);
    const { code, stderr } = await ended;
    expect(code).toBe(0);
    const messages = records(stderr).map(({ msg }) => msg);
    expect(messages).toContain("stopping; pods keep running");
    expect(messages).not.toContain("ready");
  });

  test("a signal ends the import of a provider that hangs", async () => {
    const { child, output, ended } = await start('console.log("importing"); await new Promise(() => {})');
    await expect.poll(() => output.stdout, patiently).toContain("importing");
    child.kill("SIGINT");
    expect(await ended).toMatchObject({ code: 0, stderr: "" });
  });

  test("closed output does not end it", async () => {
    const { child, ended, calls } = await start('process.stdout.write("lost")');
    child.stdout.destroy();
    child.stderr.destroy();
    await expect.poll(() => calls.count, patiently).toBeGreaterThan(0);
    child.kill("SIGTERM");
    expect((await ended).code).toBe(0);
  });

  test("a provider's stray rejection is a fatal error", async () => {
    const { ended } = await start('setTimeout(() => Promise.reject(new Error("stray")))');
    const { code, stderr } = await ended;
    expect(code).toBe(1);
    expect(records(stderr).filter(({ level }) => level === "error")).toMatchObject([{ msg: "stray" }]);
  });
});
