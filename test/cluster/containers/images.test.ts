import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { debianProgram } from "../../../src/dev/programs/debian.ts";
import { cacheDir } from "../../../src/host/program-cache.ts";
import { manifestsOf } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { pullSecret, stallingRelay, startRegistry } from "../../support/images.ts";
import { firstContainer } from "../../support/pods.ts";
import { processesNaming } from "../../support/processes.ts";

// Every image that no pod uses is evicted at once.
const node = useContainerNode({ images: { maxSize: "1Ki" }, maxRestartDelay: "2s" });

async function waiting(name: string, reason: RegExp) {
  const pod = await node.pods.until(name, (seen) => reason.test(firstContainer(seen)?.state?.waiting?.reason ?? ""));
  return firstContainer(pod)?.state?.waiting?.message;
}
const reasons = async (name: string) => (await node.pods.events(name)).map(({ reason }) => reason);

describe.concurrent("images", () => {
  test("an image's configuration and layers make the container", async () => {
    const script = `trap 'echo usr1; exit' USR1; echo "$0 $PWD $A $B $(id -u):$(id -g)" /app/* $(cat /app/link); sleep 600 & wait`;
    const { reference, digest } = await node.registry.push("configured:1", {
      config: {
        Entrypoint: ["sh", "-c", script],
        Cmd: ["cmd"],
        Env: ["PATH=/bin", "A=image", "B=image"],
        WorkingDir: "/app",
        User: "nobody",
        StopSignal: "SIGUSR1",
      },
      files: { "/app/gone": "", "/app/text": "lower" },
      layers: [{ "/app/.wh.gone": "", "/app/text": "upper", "/app/link": { link: "/app/text" } }],
    });
    const containers = [{ name: "c", image: reference, args: ["arg"], env: [{ name: "B", value: "pod" }] }];
    await node.pods.apply("configured", { containers, terminationGracePeriodSeconds: 600 });
    expect(firstContainer(await node.pods.ready("configured"))?.imageID).toBe(
      `${node.registry.host}/configured@${digest}`,
    );
    await eventually(() => node.pods.logs("configured")).toBe(
      "arg /app image pod 65534:65534 /app/link /app/text upper\n",
    );
    await eventually(() => reasons("configured")).toEqual(expect.arrayContaining(["Pulling", "Pulled", "Started"]));
    // As process 1, the shell ignores every signal but the one that it traps.
    await node.pods.kubectl(["delete", "pod", "configured", "--wait=false"]);
    await node.pods.gone("configured");
  });

  test("an image of one program and a closed folder runs", async () => {
    const content = readFileSync(await debianProgram(cacheDir(process.env), "busybox-static", "busybox"));
    const { reference } = await node.registry.push("bare:1", {
      busybox: false,
      config: { Entrypoint: ["/cat"], Cmd: ["/closed/text"], Env: undefined },
      files: {
        "./": { mode: 0o555 },
        "/cat": { content, mode: 0o755 },
        "/closed/": { mode: 0 },
        "/closed/text": "read\n",
      },
    });
    await node.pods.apply("bare", { restartPolicy: "Never", containers: [{ name: "c", image: reference }] });
    await node.pods.phase("bare", "Succeeded");
    expect(await node.pods.logs("bare")).toBe("read\n");
  });

  test("under Always, a crashing container gets the push that mends it", async () => {
    const { reference: image } = await node.registry.push("mended:1", { config: { Cmd: ["false"] } });
    await node.pods.apply("mended", { containers: [{ name: "c", image, imagePullPolicy: "Always" }] });
    await waiting("mended", /^CrashLoopBackOff$/);
    const { digest } = await node.registry.push("mended:1", { config: { Cmd: ["sleep", "600"] } });
    await node.pods.until(
      "mended",
      (pod) => firstContainer(pod)?.ready && firstContainer(pod)?.imageID.endsWith(digest),
    );
  });

  test("a pod says why it has no image, and starts once the image appears", async () => {
    const image = `${node.registry.host}/late:1`;
    await Promise.all([
      node.pods.apply("late", { containers: [node.shell("sleep 600", { image })] }),
      node.pods.apply("invalid", { containers: [{ name: "c", image: `${node.registry.host}/UPPER` }] }),
      node.pods.apply("never", { containers: [{ name: "c", image: `${image}0`, imagePullPolicy: "Never" }] }),
    ]);
    expect(await waiting("late", /^ImagePullBackOff$/)).toMatch(
      /^Back-off pulling image .*ErrImagePull: .*manifest unknown/,
    );
    await node.registry.push("late:1");
    expect(await waiting("invalid", /^InvalidImageName$/)).toContain("must be lowercase");
    expect(await waiting("never", /^ErrImageNeverPull$/)).toContain("is not present with pull policy of Never");
    await node.pods.ready("late");
    await eventually(() => reasons("late")).toEqual(expect.arrayContaining(["Failed", "BackOff", "Pulled"]));
  });

  test("a private image is for the pods that hold its login", async ({ onTestFinished }) => {
    const registry = await startRegistry({ users: { ann: "open-sesame" } });
    onTestFinished(registry.stop);
    const containers = [node.shell("sleep 600", { image: (await registry.push("private:1")).reference })];
    const old = JSON.stringify({ [`http://${registry.host}`]: { auth: btoa("ann:open-sesame") } }, null, 2);
    const right = {
      ...pullSecret("right", "", "", ""),
      type: "kubernetes.io/dockercfg",
      data: { ".dockercfg": btoa(old.replaceAll("\n", "\r\n")) },
    };
    const items = [pullSecret("wrong", registry.host, "ann", "shut-sesame"), right];
    await node.pods.kubectl(["apply", "-f", "-"], { input: manifestsOf(items) });
    const secrets = (...names: string[]) => names.map((name) => ({ name }));
    await node.pods.apply("owner", { containers, imagePullSecrets: secrets("missing", "wrong", "right") });
    await node.pods.ready("owner");
    await node.pods.apply("stranger", { containers, imagePullSecrets: secrets("wrong") });
    expect(await waiting("stranger", /^(ErrImagePull|ImagePullBackOff)$/)).toContain("authentication required");
    const shown = node.farlet.log + (await node.pods.kubectl(["get", "pods,events", "-o", "json"]));
    expect(shown).not.toContain("sesame");
  });
});

test("kill -9 in mid-pull leaves no process, no part of an image, and every image in use", async ({
  onTestFinished,
}) => {
  const { pods, farlet, registry } = node;
  const [trees, work] = ["trees", "work"].map((name) => join(farlet.stateDir, "providers", node.node, "images", name));
  await registry.push("cut:1", { files: { "/text": "whole\n" } });
  const relay = await stallingRelay(registry, "cut:1");
  onTestFinished(relay.stop);
  await pods.apply("running", { containers: [node.shell("sleep 600")] });
  await pods.ready("running");
  await pods.apply("cut", {
    restartPolicy: "Never",
    containers: [node.shell("cat /text; until [ -e /done ]; do sleep 0.1; done", { image: relay.reference })],
  });
  await relay.stalled;
  const pulling = () => processesNaming(relay.reference.replace(/:1$/, ""));
  expect(pulling()).not.toEqual([]);
  const holders = () =>
    spawnSync("find", [trees, "-mindepth", "3", "-maxdepth", "3", "-name", "text"], { encoding: "utf8" }).stdout.match(
      /.+/g,
    ) ?? [];

  await farlet.kill();
  await eventually(pulling).toEqual([]);
  relay.resume();
  await farlet.start();
  await pods.ready("cut");
  await eventually(() => pods.logs("cut")).toBe("whole\n");
  await eventually(() => readdirSync(work)).toEqual([]);
  expect(holders()).toHaveLength(1);
  expect(await pods.kubectl(["exec", "running", "--", "ls", "/var"])).toContain("www");

  // A pod that has ended no longer holds its image. Its end may take the exec with it.
  await pods.kubectl(["exec", "cut", "--", "touch", "/done"]).catch(() => {});
  await pods.phase("cut", "Succeeded");
  await eventually(holders).toEqual([]);
  expect(await pods.logs("cut")).toBe("whole\n");
});
