// Pods on the real Node.js base.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { startBase } from "../../../src/base/base.ts";
import { temporaryDir, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { useModules } from "../../support/modules-fixture.ts";
import { condition, firstContainer } from "../../support/pods.ts";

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
