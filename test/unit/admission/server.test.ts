import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { renewed } from "../../../src/admission/admission-state.ts";
import { mutatingWebhook, WebhookServer } from "../../../src/admission/webhook-server.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

const host = "127.0.0.1";
const dayMs = 86_400_000;
const first = await renewed(undefined, host, Date.now());
const webhook = mutatingWebhook("pods", async (_, namespace) => {
  if (namespace === "broken") throw new Error("no answer");
  return [{ op: "add", path: "/x", value: namespace }];
});
const server = new WebhookServer([webhook], first.serving, silentLogger);
const port = await server.listen(host, 0);
afterAll(() => server.close());

function review(more: object = {}) {
  const request = {
    uid: "u",
    operation: "CREATE",
    resource: { resource: "pods" },
    namespace: "n",
    object: {},
    ...more,
  };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
}

function call(body: string, path = "/pods?timeout=10s", method = "POST", agent: Agent | false = false) {
  return new Promise<{ status?: number; body: string }>((resolve, reject) => {
    request({ host, port, path, method, ca: first.authority.cert, agent }, (response) => {
      text(response).then((body) => resolve({ status: response.statusCode, body }), reject);
    })
      .on("error", reject)
      .end(body);
  });
}

test("only a creation is patched", async () => {
  const patch = btoa('[{"op":"add","path":"/x","value":"n"}]');
  const answer = async (more?: object) => JSON.parse((await call(review(more))).body).response;
  expect(await answer()).toEqual({ uid: "u", allowed: true, patchType: "JSONPatch", patch });
  for (const more of [{ operation: "DELETE", object: null }, { subResource: "binding" }]) {
    expect(await answer(more)).toEqual({ uid: "u", allowed: true });
  }
});

test.each([
  ["no JSON", 400, () => call("{")],
  ["another version", 400, () => call(review().replace("/v1", "/v1beta1"))],
  ["a namespace that cannot be one", 400, () => call(review({ namespace: "../x" }))],
  ["another path", 404, () => call(review(), "/nodes")],
  ["another method", 405, () => call("", "/pods", "GET")],
  ["too many bytes", 413, () => call(" ".repeat(5 * 1024 * 1024 + 1))],
  ["a mutator that fails", 500, () => call(review({ namespace: "broken" }))],
])("a call with %s gets %d", async (_, status, send) => {
  expect((await send()).status).toBe(status);
});

test("the certificate is renewed near its end or for another host, under the same authority", async () => {
  expect(await renewed(first, host, Date.now() + 300 * dayMs)).toEqual(first);
  for (const next of [
    await renewed(first, "login.example", Date.now()),
    await renewed(first, host, Date.now() + 340 * dayMs),
  ]) {
    expect(next.authority).toBe(first.authority);
    expect(next.serving).not.toEqual(first.serving);
  }
  const old = await renewed(first, host, Date.now() + 3640 * dayMs);
  expect(old.authority).not.toEqual(first.authority);
  server.useCertificate(old.serving);
  await expect(call(review())).rejects.toThrow("certificate");
  server.useCertificate((await renewed(first, host, Date.now() + 340 * dayMs)).serving);
  expect((await call(review())).status).toBe(200);
});

test("one address gets 2,000 calls in a second, and another is still served", async () => {
  const [agent, other] = [new Agent({ keepAlive: true, maxSockets: 4 }), new Agent({ localAddress: "127.0.0.2" })];
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 1000);
  onTestFinished(() => (clock.mockRestore(), agent.destroy()));
  const statusVia = async (via: Agent) => (await call(review(), "/pods", "POST", via)).status;
  expect(new Set(await Promise.all(Array.from({ length: 2000 }, () => statusVia(agent))))).toEqual(new Set([200]));
  expect([await statusVia(agent), await statusVia(other)]).toEqual([429, 200]);
  clock.mockReturnValue(performance.now() + 1);
  expect(await statusVia(agent)).toBe(200);
});
