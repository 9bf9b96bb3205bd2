// Fields that Kubernetes 1.34 has behind feature gates.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ownCluster } from "../../support/cluster.ts";
import { outputOf, useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { firstContainer } from "../../support/pods.ts";

let plane: Awaited<ReturnType<typeof ownCluster>>;
beforeAll(async () => {
  const gates = ["--feature-gates=ContainerRestartRules=true,EnvFiles=true,ImageVolume=true,ContainerStopSignals=true"];
  plane = await ownCluster({ flags: { apiServer: gates } });
});
afterAll(() => plane.stop());
const node = useContainerNode({ maxRestartDelay: "1s" }, {}, { clusterOf: () => plane });

const volumes = [{ name: "v", emptyDir: {} }];
const volumeMounts = [{ name: "v", mountPath: "/v" }];
const fromFile = (name: string, key: string, more: object = {}) => ({
  name,
  valueFrom: { fileKeyRef: { volumeName: "v", path: "env", key, ...more } },
});
const writing = (script: string) => ({ volumes, initContainers: [node.shell(script, { name: "i", volumeMounts })] });

describe.concurrent("a container", () => {
  test("restarts by its own rules, in a pod that restarts nothing", async () => {
    const restartPolicyRules = [{ action: "Restart", exitCodes: { operator: "In", values: [42] } }];
    const script = "echo >>/v/runs; [ $(wc -l </v/runs) = 3 ] && exit 7; exit 42";
    const containers = [node.shell(script, { volumeMounts, restartPolicy: "Never", restartPolicyRules })];
    await node.pods.apply("ruled", { restartPolicy: "Never", volumes, containers });
    expect(firstContainer(await node.pods.phase("ruled", "Failed"))).toMatchObject({
      restartCount: 2,
      state: { terminated: { exitCode: 7 } },
    });
  });

  test("runs once by its own policy, in a pod that restarts the others", async () => {
    const containers = [node.shell("true", { restartPolicy: "Never" }), node.shell("true", { name: "d" })];
    await node.pods.apply("once", { containers });
    const pod = await node.pods.until("once", ({ status }) => (status?.containerStatuses?.[1]?.restartCount ?? 0) > 1);
    expect(firstContainer(pod)).toMatchObject({ restartCount: 0, state: { terminated: { exitCode: 0 } } });
  });

  test("gets variables from a file that an init container wrote, also through $(NAME)", async () => {
    const env = [
      fromFile("A", "KEY"),
      { name: "B", value: "<$(A)>" },
      { name: "KEPT", value: "earlier" },
      fromFile("KEPT", "ABSENT", { optional: true }),
      fromFile("UNSET", "KEY", { optional: true, path: "absent" }),
      fromFile("PATH", "ABSENT", { optional: true }),
    ];
    const script = `echo "$B" '$(A)' '$(UNSET)' $KEPT \${UNSET-unset} $PATH`;
    const spec = writing(`echo "KEY='a $& b'" >/v/env`);
    await node.pods.kubectl(["create", "-f", "-"], {
      input: JSON.stringify(
        node.pods.manifest("filed", { restartPolicy: "Never", containers: [node.shell(script, { env })], ...spec }),
      ),
    });
    await node.pods.phase("filed", "Succeeded");
    expect(await node.pods.logs("filed")).toBe("<a $& b> a $& b $(UNSET) earlier unset /bin\n");
  });

  test.for([
    ["no-key", "echo OTHER=1 >/v/env", 'environment variable key "KEY" not found in file "env"'],
    ["link", "ln -s /etc/os-release /v/env", 'couldn\'t parse env file "env" for A'],
    ["pipe", "mkfifo /v/env", 'couldn\'t parse env file "env" for A'],
  ])("waits with the cause while its file gives no value: %s", async ([name, script, message]) => {
    await node.pods.apply(name, {
      containers: [node.shell("true", { env: [fromFile("A", "KEY")] })],
      ...writing(script),
    });
    const state = async () => firstContainer(await node.pods.get(name))?.state;
    await eventually(state).toEqual({ waiting: { reason: "CreateContainerConfigError", message } });
  });

  test("mounts an image, or a folder of it, and cannot change it", async () => {
    const { reference } = await node.registry.push("model:1", { busybox: false, files: { "/weights/w": "0.5\n" } });
    const mounts = [
      { name: "m", mountPath: "/all" },
      { name: "m", mountPath: "/part", subPath: "weights" },
    ];
    const spec = { volumes: [{ name: "m", image: { reference } }] };
    expect(
      await outputOf(node, "model", "cat /all/weights/w /part/w; touch /part/w", { volumeMounts: mounts }, spec),
    ).toBe("0.5\n0.5\ntouch: /part/w: Read-only file system\n");
  });

  test("shows why the image of its volume cannot be pulled", async () => {
    const absent = [{ name: "v", image: { reference: `${node.registry.host}/absent:1` } }];
    await node.pods.apply("no-model", { volumes: absent, containers: [node.shell("true", { volumeMounts })] });
    await node.pods.until("no-model", (pod) =>
      /^(ErrImagePull|ImagePullBackOff)$/.test(firstContainer(pod)?.state?.waiting?.reason ?? ""),
    );
  });

  test("is stopped with the signal that it names", async () => {
    const script = "trap 'exit 10' USR1; echo up; sleep 600 & wait";
    const containers = [node.shell(script, { lifecycle: { stopSignal: "SIGUSR1" } })];
    await node.pods.apply("named", { os: { name: "linux" }, restartPolicy: "Never", containers });
    await eventually(() => node.pods.logs("named")).toBe("up\n");
    await node.pods.kubectl(["patch", "pod", "named", "-p", '{"spec":{"activeDeadlineSeconds":1}}']);
    expect(firstContainer(await node.pods.phase("named", "Failed"))?.state?.terminated?.exitCode).toBe(10);
  });
});
