import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { lockHolder } from "../../../src/host/lock.ts";
import { isAlive } from "../../../src/host/process-identity.ts";
import type { Pod, Volume, VolumeMount } from "../../../src/kube/api/types.ts";
import { supervisorLock } from "../../../src/pods/protocol/pod-folder.ts";
import { cluster, manifestsOf, temporaryDir, uniqueName } from "../../support/cluster.ts";
import { useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { secretsStayOnDisk } from "../../support/memory.ts";
import { firstContainer } from "../../support/pods.ts";

const [writable, readOnly, outside] = [temporaryDir(), temporaryDir(), temporaryDir()];
/** Busybox checks no certificates, so one pod borrows this Node.js. */
const nodeFiles = [
  process.execPath,
  ...(execFileSync("ldd", [process.execPath], { encoding: "utf8" }).match(/\/\S+/g) ?? []),
];
const node = useContainerNode({
  hostPaths: [writable, "/dev/zero", ...[readOnly, ...nodeFiles].map((path) => ({ path, readOnly: true }))],
});
const idle = "trap exit TERM; sleep 1000 & wait";
const tokenFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

type Mounts = Record<string, Omit<Volume, "name"> & { mount?: Partial<VolumeMount> }>;

/** A pod with a volume at each path, which are named v0, v1 and so on. */
function start(name: string, script: string, mounts: Mounts, more: object = {}) {
  const entries = Object.entries(mounts);
  const volumeMounts = entries.map(([mountPath, { mount }], index) => ({ name: `v${index}`, mountPath, ...mount }));
  const volumes = entries.map(([, source], index) => ({ name: `v${index}`, ...source, mount: undefined }));
  const containers = [node.shell(script, { volumeMounts, ...more })];
  return node.pods.apply(name, { restartPolicy: "Never", volumes, containers });
}

const hostPath = (path: string, type = "") => ({ hostPath: { path, type } });
const run = (name: string, script: string) => node.pods.kubectl(["exec", name, "--", "sh", "-c", script]);
const apply = (...items: object[]) => node.pods.kubectl(["apply", "-f", "-"], { input: manifestsOf(items) });
const object = (kind: string, name: string, fields: object) => ({
  apiVersion: "v1",
  kind,
  metadata: { name },
  ...fields,
});

async function output(name: string) {
  const pod = await node.pods.until(name, ({ status }) => status?.phase === "Succeeded" || status?.phase === "Failed");
  expect(firstContainer(pod)?.state?.terminated?.message).toBeUndefined();
  return (await node.pods.logs(name)).trimEnd().split("\n");
}

function failedMount(name: string, message: string) {
  const messages = async () =>
    (await node.pods.events(name)).filter(({ reason }) => reason === "FailedMount").map((event) => event.message);
  return eventually(messages).toContain(message);
}

let linkedImage = "";
beforeAll(async () => {
  const files = {
    absolute: { link: outside },
    climbing: { link: `../../../../../../../..${outside}/up` },
    kernel: { link: "/proc" },
    proc: { link: "/tmp" },
  };
  linkedImage = (
    await node.registry.push("linked:1", { files: { ...files, "etc/hosts": { link: `${outside}/hosts` } } })
  ).reference;
});

test.concurrent("a pod waits for its Secret, never reads half an update, and keeps the files when it is deleted", async () => {
  const secret = (value: string) =>
    object("Secret", "pair", { data: { a: btoa(value), b: btoa(value), [`only-${value}`]: "" } });
  const missing = 'MountVolume.SetUp failed for volume "v0" : secret "pair" not found';
  // A read fails if its version is removed under it. One that succeeds has both files of one version.
  const reader = `until [ "$seen" = 33 ]; do
    now=$(cd /v/..data && cat a b) && [ "$now" != "$seen" ] && seen=$now && echo "read $now"; usleep 10000
  done 2>/dev/null; ${idle}`;
  await start("update", reader, { "/v": { secret: { secretName: "pair" } } });
  await failedMount("update", missing);
  expect(firstContainer(await node.pods.get("update"))?.state?.waiting?.reason ?? "ContainerCreating").toBe(
    "ContainerCreating",
  );
  for (const value of ["1", "2", "3"]) {
    await apply(secret(value));
    await eventually(async () => (await node.pods.tryKubectl(["logs", "update"])).stdout).toContain(`read ${value}`);
  }
  expect(await node.pods.logs("update")).toBe("read 11\nread 22\nread 33\n");

  const count = async () => (await node.pods.events("update")).find(({ message }) => message === missing)?.count ?? 0;
  const before = await count();
  await node.pods.kubectl(["delete", "secret", "pair"]);
  await eventually(count).toBeGreaterThan(before);
  expect(await run("update", "ls /v; cat /v/a")).toBe("a\nb\nonly-3\n3");
});

test.concurrent("host paths of each type are mounted, and read-only ones stay so", async ({ onTestFinished }) => {
  const server = createServer().listen(join(writable, "socket"));
  onTestFinished(() => void server.close());
  await once(server, "listening");
  mkdirSync(join(readOnly, "point"));
  const script = `echo one >/folder/file; echo two >/file; stat -c %F /socket; head -c 2 /zero | xxd -p
    for path in /entry /mount; do mount -o remount,bind,rw $path; touch $path/x || echo $path refuses; done 2>/dev/null
    touch /entry/point/x && echo nested accepts`;
  await start("types", script, {
    "/folder": hostPath(join(writable, "made/here"), "DirectoryOrCreate"),
    "/file": hostPath(join(writable, "file"), "FileOrCreate"),
    "/socket": hostPath(join(writable, "socket"), "Socket"),
    "/zero": hostPath("/dev/zero", "CharDevice"),
    "/entry/point": { emptyDir: {} },
    "/entry": hostPath(readOnly, "Directory"),
    "/mount": { ...hostPath(writable), mount: { readOnly: true } },
  });
  expect(await output("types")).toEqual(["socket", "0000", "/entry refuses", "/mount refuses", "nested accepts"]);
  expect(["made/here/file", "file"].map((name) => readFileSync(join(writable, name), "utf8"))).toEqual([
    "one\n",
    "two\n",
  ]);
});

test.concurrent("a host path outside the list is refused, and a link out of it waits until it is mended", async () => {
  const path = join(writable, "link/data");
  symlinkSync(outside, dirname(path));
  await start("forbidden", "true", { "/v": hostPath(outside) });
  await start("linked", "echo started", { "/v": hostPath(path, "DirectoryOrCreate") });
  expect((await node.pods.phase("forbidden", "Failed")).status?.reason).toBe("HostPathNotAllowed");
  await failedMount("linked", `MountVolume.SetUp failed for volume "v0" : link/data leads out of ${writable}`);
  execFileSync("ln", ["-sfn", ".", dirname(path)]);
  expect(await output("linked")).toEqual(["started"]);
  expect(readdirSync(outside)).toEqual([]);
});

test.concurrent("a claim is waited for, and its local volume is mounted by subPathExpr", async ({ onTestFinished }) => {
  const name = uniqueName("local");
  const path = join(writable, name);
  mkdirSync(path);
  const storage = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  await apply(
    object("PersistentVolumeClaim", "data", {
      spec: { ...storage, volumeName: name, resources: { requests: { storage: "1Mi" } } },
    }),
  );
  const container = node.shell("echo kept >/v/file", {
    env: [{ name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }],
    volumeMounts: [{ name: "v", mountPath: "/v", subPathExpr: "of/$(POD)" }],
  });
  const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
  await node.pods.apply("claim", { nodeName: node.node, restartPolicy: "Never", volumes, containers: [container] });
  const claim = `${node.pods.namespace}/data`;
  await failedMount("claim", `Unable to attach or mount volumes: error processing PVC ${claim}: PVC is not bound`);

  const here = { key: "kubernetes.io/hostname", operator: "In", values: [node.node] };
  const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions: [here] }] } };
  onTestFinished(async () => {
    await cluster.kubectl(["delete", "pv", name, "--wait=false"]);
  });
  await apply(
    object("PersistentVolume", name, {
      spec: { ...storage, capacity: { storage: "1Mi" }, local: { path }, nodeAffinity },
    }),
  );
  // The binder would otherwise look at the claim again only in its next round, up to 15 s later.
  await eventually(async () => {
    await node.pods.kubectl(["annotate", "--overwrite", "pvc", "data", `look=${Date.now()}`]);
    return node.pods.kubectl(["get", "pvc", "data", "-o", "jsonpath={.status.phase}"]);
  }).toBe("Bound");
  await node.pods.phase("claim", "Succeeded");
  expect(readFileSync(join(path, "of/claim/file"), "utf8")).toBe("kept\n");
});

test.concurrent("a subPath that a container has made a link out of its volume is not mounted", async () => {
  const mount = { name: "v", mountPath: "/v" };
  await node.pods.apply("subpath", {
    volumes: [{ name: "v", emptyDir: {} }],
    initContainers: [node.shell(`ln -s ${outside} /v/link`, { name: "init", volumeMounts: [mount] })],
    containers: [node.shell("touch /v/file", { volumeMounts: [{ ...mount, subPath: "link" }] })],
  });
  await eventually(async () => (await node.pods.events("subpath")).map(({ message }) => message)).toContain(
    'Error: failed to prepare subPath for volumeMount "v" of container "c": link leads out of the volume',
  );
  expect(readdirSync(outside)).toEqual([]);
});

test.concurrent("a mount point that is a link in the image is followed within the container, but not to /proc", async () => {
  const memory = { emptyDir: { medium: "Memory" } };
  const script = `stat -fc %T ${outside} ${outside}/up; grep -c image-links /etc/hosts`;
  await start("image-links", script, { "/absolute": memory, "/climbing": memory }, { image: linkedImage });
  await start("proc", "true", { "/kernel": memory }, { image: linkedImage });
  expect(await output("image-links")).toEqual(["tmpfs", "tmpfs", "1"]);
  expect(firstContainer(await node.pods.phase("proc", "Failed"))?.state?.terminated).toMatchObject({
    reason: "StartError",
    message: 'cannot mount at "/kernel": no volume may cover /proc',
  });
  expect(readdirSync(outside)).toEqual([]);
});

test.concurrent("a pod reaches the API with its token, which is refused once the pod is gone", async () => {
  const client = `const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
    const [ca, token] = ["ca.crt", "token"].map((name) => fs.readFileSync("${tokenFolder}/" + name, "utf8"));
    const headers = { authorization: "Bearer " + token, "content-type": "application/json" };
    const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    console.log(token);
    https.request({ host, port, path, method: "POST", ca, headers }, (answer) => answer.pipe(process.stdout)).end("{}");`;
  const mounts = Object.fromEntries(nodeFiles.map((path) => [path, hostPath(path, "File")]));
  const pod = await start("api", "", mounts, { command: [process.execPath, "-e", client] });
  const [token, ...answer] = await output("api");
  expect(JSON.parse(answer.join("")).status.userInfo).toMatchObject({
    username: `system:serviceaccount:${node.pods.namespace}:default`,
    extra: { "authentication.kubernetes.io/pod-uid": [pod.metadata.uid] },
  });
  await node.pods.kubectl(["delete", "pod", "api"]);
  // Naming an audience gets past the server's cache, which remembers the pod's own call for 10 s.
  const { aud: audiences } = JSON.parse(Buffer.from(token!.split(".")[1]!, "base64url").toString());
  const review = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenReview",
    spec: { token, audiences: [...audiences, "other"] },
  };
  await eventually(() =>
    cluster.kubectl(["create", "-f", "-", "-o", "jsonpath={.status.error}"], { input: JSON.stringify(review) }),
  ).toMatch(/invalidated|"api" not found/);
});

function placesOf({ metadata: { uid } }: Pod) {
  const providers = join(node.farlet.stateDir, "providers");
  return {
    folder: join(providers, readdirSync(providers)[0]!, "pods", uid),
    memory: `/dev/shm/farlet-${process.geteuid!()}-${uid}`,
  };
}

test("no Secret or token is under the state folder, and a pod gets them again once the host's memory is lost", async ({
  skip,
}) => {
  skip(secretsStayOnDisk);
  const text = uniqueName("secret");
  await apply(object("Secret", "hidden", { stringData: { key: text } }));
  const volumeMounts = [
    { name: "v", mountPath: "/v" },
    { name: "v", mountPath: "/key", subPath: "key" },
  ];
  const pod = await node.pods.apply("hidden", {
    containers: [node.shell(`: $(key); ${idle}`, { volumeMounts, envFrom: [{ secretRef: { name: "hidden" } }] })],
    volumes: [{ name: "v", secret: { secretName: "hidden" } }],
  });
  const { folder, memory } = placesOf(pod);
  async function expectOnlyInMemory(restartCount: number) {
    await node.pods.until("hidden", ({ status }) =>
      status?.containerStatuses?.some((one) => one.ready && one.restartCount === restartCount),
    );
    expect(await run("hidden", "echo $key; cat /key /v/key")).toBe(`${text}\n${text}${text}`);
    const token = await run("hidden", `cat ${tokenFolder}/token`);
    const patterns = [text, token].flatMap((one) => ["-e", one, "-e", btoa(one)]);
    const holders = (path: string) => spawnSync("grep", ["-rlF", "-D", "skip", ...patterns, path]).stdout.toString();
    expect(holders(node.farlet.stateDir)).toBe("");
    expect(holders(memory)).toContain("spec.json");
  }
  await expectOnlyInMemory(0);

  process.kill(lockHolder(folder, supervisorLock)!.pid, "SIGTERM");
  await expectOnlyInMemory(1);

  // What a reboot does to it.
  await node.farlet.kill();
  const supervisor = lockHolder(folder, supervisorLock)!;
  process.kill(supervisor.pid, "SIGKILL");
  await eventually(() => isAlive(supervisor)).toBe(false);
  rmSync(memory, { recursive: true });
  await node.farlet.start();
  await expectOnlyInMemory(2);
});

test("while farlet is down one pod keeps its token, and another is killed and deleted and leaves nothing", async () => {
  const text = uniqueName("secret");
  await apply(object("Secret", "private", { stringData: { key: text } }));
  const labels = { downwardAPI: { items: [{ path: "labels", fieldRef: { fieldPath: "metadata.labels" } }] } };
  const [doomed] = await Promise.all([
    start("doomed", `cp /v/key /memory; cp /key /dev/shm; cp /key /copy; echo copied; ${idle}`, {
      "/v": { secret: { secretName: "private" } },
      "/key": { secret: { secretName: "private" }, mount: { subPath: "key" } },
      "/memory": { emptyDir: { medium: "Memory" } },
    }),
    start("survivor", idle, { "/v": labels }),
  ]);
  await Promise.all([node.pods.ready("doomed"), node.pods.ready("survivor")]);
  await eventually(() => node.pods.logs("doomed")).toBe("copied\n");
  const token = await run("survivor", `cat ${tokenFolder}/token`);
  const { folder, memory } = placesOf(doomed);
  expect([folder, memory].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700]);
  expect(readFileSync(join(memory, "v2/key"), "utf8")).toBe(text);

  await node.farlet.kill();
  const supervisor = lockHolder(folder, supervisorLock)!;
  process.kill(supervisor.pid, "SIGKILL");
  await eventually(() => isAlive(supervisor)).toBe(false);
  await node.pods.kubectl(["delete", "pod", "doomed", "--force", "--grace-period=0"]);
  await node.pods.kubectl(["label", "pod", "survivor", "changed=meanwhile"]);
  await node.farlet.start();

  await eventually(() => [folder, memory].filter((path) => existsSync(path))).toEqual([]);
  await eventually(() => run("survivor", "cat /v/labels").catch(String)).toBe('changed="meanwhile"');
  expect(await run("survivor", `cat ${tokenFolder}/token`)).toBe(token);
});
