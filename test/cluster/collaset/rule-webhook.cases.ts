import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test, type TestContext } from "vitest";
import { images, isServing, names, withImage, type Space } from "../../support/collaset.ts";
import { eventually } from "../../support/eventually.ts";

/** A user's webhook. A number is a status with no body. */
async function serve({ onTestFinished }: TestContext, answer: (call) => object | number, host = "127.0.0.1") {
  const calls: { url?: string; body? }[] = [];
  async function respond(request, response) {
    const body = await text(request);
    calls.push({ url: request.url, body: body ? JSON.parse(body) : undefined });
    const given = answer(calls.at(-1));
    if (typeof given === "number") response.writeHead(given).end();
    else response.end(JSON.stringify(given));
  }
  const server = createServer((request, response) => void respond(request, response));
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close());
  return { calls, url: `http://${host}:${(server.address() as AddressInfo).port}` };
}

const asked = ({ body }) => body.resources.map(({ name }) => name);

export function ruleWebhookCases(fresh: () => Promise<Space>) {
  test("a rule's webhook is asked at both stages, for each operation anew, and within the budget", async (context) => {
    const space = await fresh();
    const hook = await serve(context, () => ({ success: true }));
    const parameters = [
      { key: "fixed", value: "yes" },
      { key: "app", valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } },
      { key: "image", valueFrom: { fieldRef: { fieldPath: "spec.containers[0].image" } } },
    ];
    const webhook = { clientConfig: { url: hook.url }, parameters };
    await space.rule("hooks", { name: "before", webhook }, { name: "after", stage: "PostCheck", webhook });
    const [set, pods] = await space.running({ replicas: 2 });
    for (const image of ["app:2", "app:3"]) {
      await set.edit(withImage(image));
      await set.settled({ updatedAvailableReplicas: 2 });
    }
    const said = hook.calls.map(({ body }) => `${body.stage} ${body.resources.map((one) => one.parameters.image)}`);
    const turn = (from: number) => [`PreCheck app:${from}`, `PostCheck app:${from + 1}`];
    expect(said).toEqual([1, 1, 2, 2].flatMap(turn));
    expect(hook.calls[0].body).toEqual({
      traceId: expect.any(String),
      ruleName: "before",
      stage: "PreCheck",
      resources: [
        {
          apiVersion: "core/v1",
          kind: "Pod",
          name: expect.toBeOneOf(names(pods)),
          parameters: { fixed: "yes", app: "web", image: "app:1" },
        },
      ],
    });
  });

  test("a pod that a webhook refuses lets another go first, and is asked about again", async (context) => {
    const space = await fresh();
    let leader: string | undefined;
    let isOpen = false;
    const hook = await serve(context, (call) => {
      leader ??= asked(call)[0];
      return { success: isOpen, message: "it leads", finishedNames: asked(call).filter((name) => name !== leader) };
    });
    await space.rule("hooks", { name: "leader", webhook: { clientConfig: { url: hook.url } } });
    const [set] = await space.running({ replicas: 2 });
    await set.edit(withImage("app:2"));
    await set.status({ updatedAvailableReplicas: 1 });
    await set.blocked("TransitionRule", `${leader}: is held by the rule leader`);
    await set.blocked("TransitionRule", "its webhook refuses (it leads)");
    isOpen = true;
    await set.settled({ updatedAvailableReplicas: 2 });
  });

  test("a webhook's task is polled until it has finished", async (context) => {
    const space = await fresh();
    let finished = false;
    const hook = await serve(context, ({ body }) =>
      body ? { success: true, poll: true, taskId: "a b" } : { success: true, finished, message: "draining" },
    );
    const poll = { url: `${hook.url}/result`, rawQueryKey: "id", intervalSeconds: 1 };
    await space.rule("hooks", { name: "drain", webhook: { clientConfig: { url: hook.url, poll } } });
    const [set] = await space.running();
    await set.edit(withImage("app:2"));
    await set.blocked("TransitionRule", "is at work (draining)");
    expect(images((await set.pods()).filter(isServing))).toEqual(["app:1"]);
    finished = true;
    await set.settled({ updatedAvailableReplicas: 1 });
    expect(hook.calls.map(({ url }) => url).join()).toMatch(/^\/(,\/result\?id=a\+b){2,}$/);
  });

  test("a call that fails holds the pod unless the rule ignores that, and an unlisted host is never called", async (context) => {
    const space = await fresh();
    const [broken, unlisted] = [await serve(context, () => 500), await serve(context, () => 200, "127.0.0.2")];
    const rules = (url: string, failurePolicy?: string) => [
      { name: "hook", webhook: { clientConfig: { url }, failurePolicy } },
    ];
    const change = (...args: Parameters<typeof rules>) =>
      space.kubectl("patch", "ptr/hooks", "--type=merge", "-p", JSON.stringify({ spec: { rules: rules(...args) } }));
    await space.rule("hooks", ...rules(broken.url));
    const [set] = await space.running();
    await set.edit(withImage("app:2"));
    await set.blocked("TransitionRule", "failed (it answered with the status 500)");
    await change(unlisted.url, "Ignore");
    await set.blocked("TransitionRule", `farlet may not call ${unlisted.url}`);
    await expect(change("file:///etc/passwd")).rejects.toThrow("should match");
    await change(broken.url, "Ignore");
    await eventually(async () => images(await set.pods())).toEqual(["app:2"]);
    expect(unlisted.calls).toEqual([]);
  });
}
