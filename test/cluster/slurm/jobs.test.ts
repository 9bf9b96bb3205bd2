// Pods as jobs, while nothing fails.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isAlive } from "../../../src/host/process-identity.ts";
import type { Container, Pod } from "../../../src/kube/api/types.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { condition, firstContainer } from "../../support/pods.ts";
import { processesNaming, withDescendants } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

const shared = temporaryDir();
const node = useSlurmNode({
  slurm: { hosts: [{ name: "n1", gpus: 4, gpuType: "mi250" }] },
  provider: { hostPaths: [shared], maxRestartDelay: "1s", flags: "--comment=site", prologue: "export FROM_PROLOGUE=1" },
  env: { FARLET_OWN: "farlet's own", SBATCH_PARTITION: "short", SQUEUE_STATES: "PENDING", SINFO_PARTITION: "short" },
});

const ended = (name: string) => node.pods.until(name, (pod) => /Succeeded|Failed/.test(pod.status?.phase ?? ""));
const once = (name: string, ...containers: Container[]) =>
  node.pods.apply(name, { restartPolicy: "Never", containers });
const jobField = async (name: string, format: string) =>
  node.slurm.run("squeue", "-h", "-t", "all", "-j", await node.jobOf(name), "-o", format);
/** Other processes name the pod too, and come and go. */
function supervisorOf({ metadata }: Pod) {
  const supervisors = processesNaming("/supervisor-");
  return processesNaming(metadata.uid).find((pid) => supervisors.includes(pid))!;
}
const requests = (cpu: string, memory: string) => ({ resources: { requests: { cpu, memory } } });

describe.concurrent("a pod", () => {
  test("is told that interLink's commands for the host do not run", async () => {
    const annotations = { "slurm-job.vk.io/pre-exec": "exit 1" };
    await node.pods.apply("pre-exec", { restartPolicy: "Never", containers: [node.shell("true")] }, { annotations });
    await node.pods.phase("pre-exec", "Succeeded");
    await eventually(() => node.pods.events("pre-exec")).toContainEqual(
      expect.objectContaining({ reason: "IgnoredAnnotation" }),
    );
  });
  test.for([
    ["true", "Succeeded", 0],
    ["exit 3", "Failed", 3],
    ["sh -c 'kill -KILL $$$$'; exit", "Failed", 137],
  ] as const)("is one job, and %s makes it %s with %d", async ([script, phase, exitCode]) => {
    await node.run(`exit-${exitCode}`, script);
    const pod = await ended(`exit-${exitCode}`);
    expect(pod.status).toMatchObject({ phase, containerStatuses: [{ state: { terminated: { exitCode } } }] });
    expect(pod.metadata.annotations).toMatchObject({ "slurm.farlet.io/host": "n1" });
    const id = await node.jobOf(pod.metadata.name);
    await eventually(() => node.jobsFor(pod)).toEqual([`${id} ${exitCode === 0 ? "COMPLETED" : "FAILED"}`]);
    expect(await node.slurm.run("scontrol", "show", "job", id)).toContain(` ExitCode=${exitCode}:0`);
  });

  test("runs init containers in order, and nothing after one that fails", async () => {
    const volumeMounts = [{ name: "v", mountPath: "/v" }];
    const initContainers = [
      node.shell("sleep 0.5; echo first >/v/log", { name: "a", volumeMounts }),
      node.shell("cat /v/log; exit 4", { name: "b", volumeMounts }),
    ];
    await node.run("init", "echo never", undefined, { initContainers, volumes: [{ name: "v", emptyDir: {} }] });
    const { status } = await ended("init");
    expect(status?.initContainerStatuses?.map(({ state }) => state?.terminated?.exitCode)).toEqual([0, 4]);
    expect(status).toMatchObject({ phase: "Failed", containerStatuses: [{ state: { waiting: {} } }] });
    expect(await node.pods.logs("init", "-c", "b")).toBe("first\n");
  });

  test("combines command, args and workingDir with its image's", async () => {
    const config = { Entrypoint: ["sh", "-c", 'echo entry "$0" $PWD'], Cmd: ["cmd"], WorkingDir: "/image" };
    const { reference: image } = await node.registry.push("entry:1", { config });
    const command = ["sh", "-c", 'echo own "$0" $PWD'];
    const forms = [{}, { args: ["arg"] }, { command }, { command, args: ["arg"], workingDir: "/pod" }];
    await once("forms", ...forms.map((form, index) => ({ name: `c${index}`, image, ...form })));
    await ended("forms");
    const logs = await Promise.all(forms.map((_, index) => node.pods.logs("forms", "-c", `c${index}`)));
    expect(logs.join("")).toBe("entry cmd /image\nentry arg /image\nown sh /image\nown arg /pod\n");
  });

  test("gets its text byte for byte", async () => {
    const value = "$HOME `id` $(id) 'a' \"b\" c,d=e\n#SBATCH --time=1\n\\";
    const command = ["sh", "-c", 'printf "%s|%s" "$V" "$0"', value];
    await once("verbatim", node.shell("", { command, env: [{ name: "V", value }] }));
    await ended("verbatim");
    expect(await node.pods.logs("verbatim")).toBe(`${value}|${value}`);
  });

  test.for([false, true])("learns its address, also by HPK's marker, with hostNetwork %s", async (hostNetwork) => {
    const name = `address-${hostNetwork}`;
    const env = [
      { name: "A", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      { name: "B", value: ".status.podIP" },
      { name: "C", value: "$(B):80" },
    ];
    const script = `echo "$A $B $C ${hostNetwork ? "" : "$(hostname -i)"}"`;
    const initContainers = [node.shell(script, { name: "i", env })];
    await node.pods.apply(name, {
      hostNetwork,
      restartPolicy: "Never",
      initContainers,
      containers: [node.shell(script, { env })],
    });
    const address = (await ended(name)).status?.podIP;
    expect(address === "127.0.0.1").toBe(hostNetwork);
    // A pod on the host's network has that host's name, and with it whatever address the host gives that.
    const line = `${address} ${address} ${address}:80 ${hostNetwork ? "" : address}\n`;
    expect(await node.pods.logs(name, "--all-containers")).toBe(line + line);
  });

  test("has nothing of farlet's environment, and its Secret is in no script, command line or log", async () => {
    const secret = `secret-${node.prefix}`;
    await node.pods.kubectl(["create", "secret", "generic", "s", `--from-literal=K=${secret}`]);
    const pod = await once("private", node.shell("env; sleep 600", { envFrom: [{ secretRef: { name: "s" } }] }));
    await eventually(() => node.pods.logs("private")).toContain(secret);
    expect(await node.pods.logs("private")).not.toMatch(/FARLET_|SLURM|PROLOGUE/);
    const jobEnvironment = readFileSync(`/proc/${supervisorOf(pod)}/environ`, "utf8");
    expect(jobEnvironment).toContain("FROM_PROLOGUE=1");
    const variables = jobEnvironment.split("\0");
    expect(variables).toEqual(
      expect.arrayContaining([
        `HOME=${homedir()}`,
        expect.stringMatching(/^USER=./),
        expect.stringMatching(/^PATH=.*\/usr\/bin/),
      ]),
    );
    expect(jobEnvironment).not.toMatch(/FARLET_OWN|SBATCH_|KUBECONFIG|VITEST/);
    const script = await node.slurm.run("scontrol", "write", "batch_script", await node.jobOf("private"), "-");
    expect(script).toContain("supervisor-");
    expect([script, jobEnvironment, ...node.calls("sbatch"), node.farlet.log].join()).not.toContain(secret);
    expect(processesNaming(secret)).toEqual([]);
  });

  test("asks for what Kubernetes's rule gives, rounded up, with the supervisor's share", async () => {
    const containers = ["a", "b"].map((name) => node.shell("true", { name, ...requests("1100m", "100M") }));
    const initContainers = [node.shell("true", { name: "i", ...requests("2", "1Gi") })];
    await node.pods.apply("sized", { restartPolicy: "Never", initContainers, containers });
    await once("tiny", node.shell("true", requests("1m", "1")));
    await node.run("unsized", "true");
    const sizes = await Promise.all(["sized", "tiny", "unsized"].map((name) => jobField(name, "%C %m %P")));
    expect(sizes).toEqual(["3 1152M main", "1 129M main", "1 256M main"]);
  });

  test("gets its GPUs as GRES, with their variable and the driver's libraries in the container that asks", async () => {
    const script = 'echo "[$ROCR_VISIBLE_DEVICES] [$LD_LIBRARY_PATH]"; ls /.singularity.d/libs 2>/dev/null; :';
    const resources = { limits: { "amd.com/gpu": "2" } };
    await once("gpus", node.shell(script, { resources }), node.shell(script, { name: "plain" }));
    expect((await ended("gpus")).status?.phase).toBe("Succeeded");
    expect(await jobField("gpus", "%b")).toMatch(/gpu:mi250:2$/);
    expect(await node.pods.logs("gpus", "-c", "c")).toMatch(/^\[\d,\d\] \[\/.singularity.d\/libs\]\n/);
    expect(await node.pods.logs("gpus", "-c", "plain")).toBe("[] []\n");
    expect((await node.pods.events("gpus")).filter(({ type }) => type === "Warning")).toEqual([]);
  });

  test("passes its annotations to Slurm as text", async () => {
    const annotations = {
      "slurm.hpk.io/flags": "-p short --time=1\n",
      "slurm-job.vk.io/flags": `-t 3 --comment "$(id); 'a' b"`,
      "slurm.farlet.io/account": "lab",
    };
    await node.pods.apply("annotated", { restartPolicy: "Never", containers: [node.shell("true")] }, { annotations });
    expect(await jobField("annotated", "%P %l %a %k")).toBe("short 3:00 lab $(id); 'a' b");
    await node.run("plain", "true");
    expect(await jobField("plain", "%k")).toBe("site");
  });

  test.for([
    ["newline", "--account=a\n#SBATCH --uid=0", "newline"],
    ["owned", "--output=/tmp/x", "--output is set by farlet"],
    ["abbreviated", "--wra=id", "--wra is set by farlet"],
    ["unlisted", "--mail-user=a@example.com", "not among this node's allowedOptions"],
    ["script", "--time=1 /bin/sh", "no option of sbatch"],
  ])("with a flag that is %s is refused, and makes no job", async ([name, flags, words]) => {
    const pod = await node.run(name, "true", flags);
    expect((await ended(name)).status).toMatchObject({
      reason: "InvalidSlurmOption",
      message: expect.stringContaining(words),
    });
    expect(node.calls("sbatch").join()).not.toContain(pod.metadata.uid);
  });

  test("that Slurm refuses shows its words, and can be mended unless it has failed", async () => {
    await node.run("refused", "true", "--gres=nothing:1");
    const words = expect.stringContaining("Invalid generic resource");
    expect((await ended("refused")).status).toMatchObject({ phase: "Failed", reason: "SlurmRefused", message: words });
    await node.run("mended", "sleep 600", "--partition=none", { restartPolicy: "Always" });
    await node.pods.until("mended", ({ status }) => /invalid partition/i.test(status?.message ?? ""));
    await node.pods.kubectl(["annotate", "pod", "mended", "slurm.hpk.io/flags-"]);
    await node.pods.ready("mended");
  });

  test("that waits shows Slurm's reason, and when deleted never runs", async () => {
    const volumes = [{ name: "v", hostPath: { path: shared } }];
    const containers = [node.shell("touch /v/ran", { volumeMounts: [{ name: "v", mountPath: "/v" }] })];
    const pod = await node.run("queued", "", "--partition=short --time=10", { volumes, containers });
    const id = await node.jobOf("queued");
    const message = `Slurm job ${id} is PENDING: PartitionTimeLimit.`;
    const waiting = await node.pods.until("queued", ({ status }) => status?.message === message);
    expect(waiting.status).toMatchObject({
      phase: "Pending",
      containerStatuses: [{ state: { waiting: { reason: "SlurmPending" } } }],
    });
    await node.pods.kubectl(["delete", "pod", "queued"]);
    expect(await node.jobsFor(pod)).toEqual([`${id} CANCELLED`]);
    expect(await node.slurm.run("squeue", "-h", "-t", "all", "-j", id, "-o", "%N")).toBe("");
    await eventually(() => node.filesOf(pod)).toEqual([]);
  });

  test("that is deleted gets preStop, one SIGTERM and more time than KillWait, and leaves nothing", async () => {
    mkdirSync(join(shared, "stop"));
    const script =
      "trap 'echo term >>/v/log; t=1' TERM; echo up; until [ $t ]; do sleep 0.1; done; sleep 7; echo end >>/v/log";
    const lifecycle = { preStop: { exec: { command: ["sh", "-c", "echo hook >>/v/log"] } } };
    const containers = [node.shell(script, { lifecycle, volumeMounts: [{ name: "v", mountPath: "/v" }] })];
    const volumes = [{ name: "v", hostPath: { path: join(shared, "stop") } }];
    const pod = await node.pods.apply("stopped", { containers, volumes, terminationGracePeriodSeconds: 120 });
    await eventually(() => node.pods.logs("stopped")).toBe("up\n");
    const processes = withDescendants([supervisorOf(pod)]);
    await node.pods.kubectl(["delete", "pod", "stopped"]);
    expect(readFileSync(join(shared, "stop/log"), "utf8")).toBe("hook\nterm\nend\n");
    await eventually(() => [...processes.filter(isAlive), ...node.filesOf(pod)]).toEqual([]);
  });

  test("restarts for a probe and for a new image within its job, and readiness changes only Ready", async () => {
    const probe = (file: string) => ({
      exec: { command: ["test", "!", "-e", file] },
      periodSeconds: 1,
      timeoutSeconds: 60,
    });
    const probes = { livenessProbe: probe("/sick"), readinessProbe: probe("/busy") };
    const pod = await node.pods.apply("probed", {
      containers: [node.shell("cat /version; trap exit TERM; sleep 600 & wait", probes)],
    });
    const restarted = (count: number) =>
      node.pods.until("probed", (seen) => firstContainer(seen)?.restartCount === count && firstContainer(seen)?.ready);
    await restarted(0);
    await node.pods.kubectl(["exec", "probed", "--", "touch", "/busy"]);
    expect(firstContainer(await node.pods.ready("probed", "False"))).toMatchObject({ restartCount: 0, started: true });
    await node.pods.kubectl(["exec", "probed", "--", "touch", "/sick"]);
    await restarted(1);
    const { reference } = await node.registry.push("busybox:next", { files: { "/version": "next\n" } });
    await node.pods.kubectl(["set", "image", "pod/probed", `c=${reference}`]);
    await restarted(2);
    await eventually(() => node.pods.logs("probed", "--timestamps", "--tail=1")).toMatch(/^\S+Z next\n$/);
    expect(await node.pods.logs("probed", "--previous")).toContain("can't open '/version'");
    expect(await node.jobsFor(pod)).toEqual([`${await node.jobOf("probed")} RUNNING`]);
  });

  test("has a host path, read-only if it asks, and is told of a volume that it cannot have", async () => {
    writeFileSync(join(shared, "data"), "data\n");
    const volumeMounts = [{ name: "v", mountPath: "/data", subPath: "data", readOnly: true }];
    const containers = [node.shell("cat /data; echo x >/data || echo read-only", { volumeMounts })];
    await node.run("mounted", "", undefined, { containers, volumes: [{ name: "v", hostPath: { path: shared } }] });
    await node.run("nfs", "", undefined, { containers, volumes: [{ name: "v", nfs: { server: "nas", path: "/" } }] });
    expect((await ended("nfs")).status).toMatchObject({ reason: "UnsupportedFeature" });
    await ended("mounted");
    expect((await node.pods.logs("mounted")).split("\n")).toEqual(expect.arrayContaining(["data", "read-only"]));
  });

  test("gets the image that it names, and without one makes no job", async () => {
    const push = (name: string, text: string) => node.registry.push(name, { files: { "/is": text } });
    const [a, b] = [await push("a/app:1", "old"), await push("b/app:1", "b")];
    await push("a/app:1", "a");
    const images = [a.reference, b.reference, `${a.reference}@${a.digest}`];
    await once("images", ...images.map((image, index) => node.shell("cat /is", { name: `c${index}`, image })));
    const bad = await once("bad", node.shell("true", { image: `${node.image}-absent` }));
    await node.pods.until("bad", (pod) => firstContainer(pod)?.state?.waiting?.reason === "ErrImagePull");
    expect(await node.jobsFor(bad)).toEqual([]);
    await ended("images");
    expect(await Promise.all([0, 1, 2].map((index) => node.pods.logs("images", "-c", `c${index}`)))).toEqual([
      "a",
      "b",
      "old",
    ]);
  });

  test("that is made again under its name inherits nothing", async () => {
    const spec = { volumes: [{ name: "v", emptyDir: {} }], terminationGracePeriodSeconds: 1 };
    const containers = [
      node.shell("echo [$(ls /v)]; touch /v/old; sleep 600", { volumeMounts: [{ name: "v", mountPath: "/v" }] }),
    ];
    await node.pods.apply("again", { ...spec, containers });
    await eventually(() => node.pods.kubectl(["exec", "again", "--", "ls", "/v"])).toBe("old\n");
    const first = await node.jobOf("again");
    await node.pods.kubectl(["delete", "pod", "again", "--force"]);
    await node.pods.apply("again", { ...spec, containers });
    await eventually(() => node.pods.logs("again")).toBe("[]\n");
    expect(await node.jobOf("again")).not.toBe(first);
  });

  test("is not Ready while its job is suspended, and is never evicted for an outage", async () => {
    await node.run("suspended", "sleep 600");
    const { spec } = await node.pods.ready("suspended");
    expect(spec.tolerations?.filter(({ tolerationSeconds }) => tolerationSeconds !== undefined)).toEqual([]);
    const id = await node.jobOf("suspended");
    await node.slurm.run("scontrol", "suspend", id);
    expect((await node.pods.ready("suspended", "False")).status?.phase).toBe("Running");
    await node.slurm.run("scontrol", "resume", id);
    expect(condition(await node.pods.ready("suspended"), "ContainersReady")?.status).toBe("True");
  });
});
