import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { type ConnectionOptions, loadConnection } from "../../../src/kube/client/connection/load.ts";
import { createAuthority } from "../../../src/pki/certificates.ts";

const root = mkdtempSync(join(tmpdir(), "farlet-kubeconfig-"));
afterAll(() => rmSync(root, { recursive: true }));
const authority = await createAuthority("test");
const base64 = (text: string) => Buffer.from(text).toString("base64");

function folder(files: Record<string, string | Buffer>) {
  const dir = mkdtempSync(join(root, "case"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content, { mode: 0o755 });
  }
  return dir;
}

function config(user: object = {}, cluster: object = {}) {
  return {
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "k", user: "u" } }],
    clusters: [{ name: "k", cluster: { server: "https://127.0.0.1:1", ...cluster } }],
    users: [{ name: "u", user }],
  };
}

function load(content: object | string, files = {}, options: ConnectionOptions = {}) {
  const text = typeof content === "string" || Buffer.isBuffer(content) ? content : stringify(content);
  return loadConnection({ kubeconfig: join(folder({ config: text, ...files }), "config"), env: {}, ...options });
}

test.for(["\r", "\r\n"])("lines may end with %j", async (end) => {
  expect((await load(stringify(config()).replaceAll("\n", end))).server.host).toBe("127.0.0.1:1");
});

test("the order is the argument, KUBECONFIG, the service account, the home folder", async () => {
  const at = (port: number) => stringify(config({}, { server: `https://127.0.0.1:${port}` }));
  const dir = folder({ a: at(1), b: at(2), "sa/token": "t", "sa/ca.crt": authority.cert, ".kube/config": at(4) });
  const pod = { HOME: dir, KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "3" };
  const host = async (options: ConnectionOptions) =>
    (await loadConnection({ serviceAccountDir: join(dir, "sa"), ...options })).server.host;
  const env = { ...pod, KUBECONFIG: join(dir, "b") };
  expect(await host({ kubeconfig: join(dir, "a"), env })).toBe("127.0.0.1:1");
  expect(await host({ env })).toBe("127.0.0.1:2");
  expect(await host({ env: pod })).toBe("[::1]:3");
  expect(await host({ env: pod, serviceAccountDir: dir })).toBe("127.0.0.1:4");
  await expect(host({ kubeconfig: join(dir, "none"), env })).rejects.toThrow("none does not exist");
  await expect(host({ env: { ...pod, KUBECONFIG: join(dir, "none") } })).rejects.toThrow("no file that KUBECONFIG");
  for (const KUBECONFIG of ["", ":"]) {
    await expect(host({ env: { HOME: dir, KUBECONFIG } })).rejects.toThrow("KUBECONFIG is empty");
  }
  await expect(host({ env: { HOME: join(dir, "sa") } })).rejects.toThrow("found no cluster");
});

const clean = config({ token: "secret" });
test.each([
  ["CRLF and a BOM", `\uFEFF${stringify(clean).replaceAll("\n", "\r\n")}`],
  ["JSON with tabs and a BOM", `\uFEFF${JSON.stringify(clean, null, "\t")}`],
  [
    "anchors and merge keys",
    `shared: &shared { token: secret }\n${stringify(config("MERGED")).replace("MERGED", "{ <<: *shared }")}`,
  ],
  ["unknown and null keys", { ...config({ token: "secret", exec: null, tokenFile: "", newer: 1 }), preferences: {} }],
])("%s reads like a clean file", async (_, content) => {
  expect((await (await load(content)).credentials.get()).authorization).toBe("Bearer secret");
});

test("a file in UTF-16 is refused with the cause", async () => {
  await expect(load(Buffer.from(`\uFEFF${stringify(clean)}`, "utf16le"))).rejects.toThrow("save it as UTF-8");
});

test("no credentials go to a plain HTTP server", async () => {
  const { credentials } = await load(config({ token: "secret" }, { server: "http://127.0.0.1:1" }));
  expect((await credentials.get()).authorization).toBeUndefined();
});

const secret = "hunter2secret";
const pair = { "client-certificate-data": base64(authority.cert) };
test.each([
  [`users:\n- user:\n    token: "${secret}\n  x: [`, /config:\d: not valid YAML/],
  [`token: *${secret}`, /not valid YAML/],
  [secret, /not a kubeconfig/],
  ["", /current-context is not set/],
  [{ ...clean, "current-context": "x" }, /no context "x" \(contexts: c\)/],
  [{ ...clean, users: [] }, /no user "u"/],
  [{ ...clean, users: [...clean.users, ...clean.users] }, /two users are named "u"/],
  [config({ token: [secret] }), /users.0.user.token: .*expected string/],
  [config({ token: `${secret}\n${secret}` }), /not one line/],
  [config({ token: secret, password: secret }), /both a token and a username/],
  [config({ tokenFile: "none" }), /token file .*none does not exist/],
  [config({ tokenFile: "." }), /it is a folder/],
  [config({ "auth-provider": { name: "oidc", config: { "id-token": secret } } }), /auth-provider.*exec plugin/],
  [config(pair), /no client key/],
  [config({ ...pair, "client-key-data": base64(secret) }), /not a matching, unencrypted PEM pair/],
  [config({ ...pair, "client-key-data": `--${secret}` }), /client-key-data that is not base64/],
  [config({ "as-groups": ["g"] }), /without as/],
  [config({ exec: { command: "x", apiVersion: "client.authentication.k8s.io/v1alpha1" } }), /apiVersion/],
  [config({}, { server: "" }), /has no server/],
  [config({}, { server: `ftp://u:${secret}@127.0.0.1` }), /no http or https URL/],
  [config({}, { "proxy-url": `ftp://u:${secret}@127.0.0.1` }), /proxy-url is not/],
  [config({}, { "certificate-authority-data": base64(secret) }), /authority is not a PEM/],
  [config({}, { "certificate-authority": "ca", "insecure-skip-tls-verify": true }), /both a certificate authority/],
])("bad kubeconfig %# is refused with its file and cause, and no secret", async (content, cause) => {
  const error = await load(content).catch((error) => error);
  expect(error.message).toMatch(cause);
  expect(error.message).toContain(root);
  expect(error.message).not.toContain(secret);
});

test("a token file is read again, and its last good content stands in while it is missing", async () => {
  const { credentials, source } = await load(config({ tokenFile: "t" }), { t: "\uFEFFone\r\n" }, { rereadMs: 0 });
  const file = join(dirname(source), "t");
  rmSync(file);
  expect((await credentials.get()).authorization).toBe("Bearer one");
  writeFileSync(file, "two");
  expect((await credentials.get()).authorization).toBe("Bearer two");
});

describe("an exec plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const print = (status: object, version = apiVersion) =>
    `echo '${JSON.stringify({ apiVersion: version, kind: "ExecCredential", status })}'`;
  const plugin = (script: string, exec = {}, options = {}, cluster = {}) =>
    load(config({ exec: { apiVersion, command: "./p", ...exec } }, cluster), { p: `#!/bin/sh\n${script}` }, options);

  test("runs once for many callers, and again at expiry or refusal", async ({ onTestFinished }) => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const expirationTimestamp = new Date(Date.now() + 3_600_000).toISOString();
    const script = `echo >> "$0.runs"; ${print({ token: "'$$'", expirationTimestamp })}`;
    const { credentials, source } = await plugin(script, {}, { rereadMs: 0 });
    const runs = async () => {
      await Promise.all(Array.from({ length: 20 }, async () => credentials.get()));
      return readFileSync(join(dirname(source), "p.runs")).length;
    };
    expect([await runs(), await runs()]).toEqual([1, 1]);
    credentials.refused(await credentials.get());
    expect(await runs()).toBe(2);
    vi.setSystemTime(Date.now() + 3_595_000);
    expect(await runs()).toBe(3);
  });

  test("gets its arguments, its variables and the cluster", async () => {
    const script = `echo "[\\"$1\\", \\"$V\\", $KUBERNETES_EXEC_INFO]" > "$0.info"; ${print({ token: "t" })}`;
    const exec = { args: ["a b"], env: [{ name: "V", value: "v" }], provideClusterInfo: true };
    const ca = { "certificate-authority-data": base64(authority.cert) };
    const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "x" } }];
    const { credentials, source } = await plugin(script, exec, {}, { ...ca, extensions });
    await credentials.get();
    const cluster = { server: "https://127.0.0.1:1", ...ca, config: { audience: "x" } };
    expect(JSON.parse(readFileSync(join(dirname(source), "p.info"), "utf8"))).toEqual([
      "a b",
      "v",
      { apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster } },
    ]);
  });

  test.each([
    ["", { command: "./absent", installHint: "Install it\nfirst." }, "was not found. Install it first."],
    ['echo "log in again $1" >&2; exit 3', { args: [`--key=${secret}`] }, "exited with code 3: log in again --key=***"],
    [`echo ${secret}`, {}, "did not print a valid ExecCredential"],
    [print({ token: secret }, `${apiVersion}beta1`), {}, `did not answer in ${apiVersion}`],
    [print({ clientKeyData: secret }), {}, "only one of a certificate and its key"],
    [print({}), {}, "neither a token nor a certificate"],
    ["while :; do printf %4096s x; done", {}, "printed more than 1 MiB"],
  ])("failure %# is told without secrets", async (script, exec, cause) => {
    const error = await (async () => (await plugin(script, exec)).credentials.get())().catch((error) => error);
    expect(error.message).toContain(cause);
    expect(error.message).toContain('config: context "c": the exec plugin');
    expect(error.message).not.toContain(secret);
  });

  test("has a deadline", async () => {
    const { credentials } = await plugin("exec sleep 100", {}, { execTimeoutMs: 50, env: process.env });
    await expect(credentials.get()).rejects.toThrow("did not finish within 0.05 s");
  });
});
