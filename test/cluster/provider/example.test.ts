import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { cluster, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { firstContainer, workspace } from "../../support/pods.ts";

const example = fileURLToPath(new URL("../../../examples/timer-provider.js", import.meta.url));

test("the guide shows the example as it is", () => {
  const guide = readFileSync(new URL("../../../docs/guides/writing-a-provider.md", import.meta.url), "utf8");
  expect(guide).toContain(readFileSync(example, "utf8"));
});

test("the guide's provider runs from the configuration", async () => {
  const node = uniqueName("timers");
  const farlet = await new FarletProcess(cluster, { providers: [{ type: example, node }] }).start();
  const pods = await workspace(cluster, node);
  onTestFinished(() => farlet.dispose().then(pods.close));
  const timer = (seconds: string) => ({
    restartPolicy: "Never",
    containers: [{ name: "c", image: "none", args: ["one", "$(SECONDS)"], env: [{ name: "SECONDS", value: seconds }] }],
  });

  await pods.apply("short", timer("0"));
  await pods.phase("short", "Succeeded");
  expect([await pods.logs("short"), await pods.logs("short", "--tail=1")]).toEqual(["one\n0\n", "0\n"]);

  await Promise.all([pods.apply("deleted", timer("600")), pods.apply("lost", timer("600"))]);
  await Promise.all([pods.ready("deleted"), pods.ready("lost")]);
  expect((await pods.tryKubectl(["exec", "deleted", "--", "true"])).stderr).toContain(
    "provider timer does not support exec",
  );
  await pods.kubectl(["delete", "pod", "deleted"]);

  // Timers die with the process, and a pod that may run only once is not run again.
  await farlet.kill();
  await farlet.start();
  const lost = await pods.phase("lost", "Failed");
  expect([lost.status?.reason, firstContainer(lost)?.state?.terminated?.exitCode]).toEqual(["WorkloadLost", 137]);
});

test("under the command, a provider knows farlet's errors by the library's classes", async () => {
  const [node, type] = [uniqueName("errors"), join(temporaryDir(), "provider.mjs")];
  writeFileSync(
    type,
    `import { ApiError, isNotFound, NetworkError, PodRefusedError, WaitingError } from "${new URL("../../../dist/index.js", import.meta.url).href}";
    class Mine extends WaitingError {}
    const kinds = (error) => [ApiError, NetworkError, WaitingError, Mine].filter((kind) => error instanceof kind).map(({ name }) => name);
    export default {
      type: "errors",
      start({ node, setNode, client }) {
        setNode({ name: node, capacity: { cpu: "1" } });
        return {
          supports: "everything",
          stop() {},
          async ensure(pod, { resolveContainer }) {
            const nodes = { apiVersion: "v1", kind: "Node", plural: "nodes", namespaced: false };
            const absent = await client.get(nodes, { name: "absent" }).catch((error) => error);
            const waiting = await resolveContainer(pod.spec.containers[0]).catch((error) => error);
            throw new PodRefusedError([isNotFound(absent), ...[absent, waiting, new Mine("", ""), null].map(kinds)].join(" "));
          },
        };
      },
    };`,
  );
  const farlet = await new FarletProcess(cluster, { providers: [{ type, node }] }).start();
  const pods = await workspace(cluster, node);
  onTestFinished(() => farlet.dispose().then(pods.close));
  await pods.apply("p", {
    containers: [{ name: "c", image: "none", envFrom: [{ configMapRef: { name: "absent" } }] }],
  });
  const pod = await pods.until("p", (one) => firstContainer(one)?.state?.waiting?.reason === "Refused");
  expect(firstContainer(pod)?.state?.waiting?.message?.trim()).toBe("true ApiError WaitingError WaitingError,Mine");
});
