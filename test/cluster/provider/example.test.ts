import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { FarletProcess } from "../../support/farlet.ts";
import { firstContainer, workspace } from "../../support/pods.ts";

const example = fileURLToPath(new URL("../../../examples/timer-provider.js", import.meta.url));

test("the guide shows the example as it is", () => {
  const guide = readFileSync(new URL("../../../docs/writing-a-provider.md", import.meta.url), "utf8");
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
