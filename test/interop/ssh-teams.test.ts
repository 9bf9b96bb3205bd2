// Two namespaces of one farlet, whose jobs run as two accounts of a site.

import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import * as resources from "../../src/kube/api/resources.ts";
import { cluster, manifestsOf, temporaryDir, uniqueName } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { jobIdKey } from "../support/slurm-node.ts";
import { siteUsers, sshKeysFor, useSshSite } from "../support/ssh-site.ts";

describe.skipIf(missingForFarHost() && !process.env.CI)("teams", () => {
  const near = temporaryDir();
  const [users, names] = [
    ["me", "her"] as const,
    { me: uniqueName("me"), her: uniqueName("her"), none: uniqueName("none") },
  ];
  const entryOf = (user: "me" | "her") => ({
    ...sshKeysFor(near, user),
    type: "slurm",
    node: names[user],
    namespaces: [names[user]],
    partitions: ["main"],
    workDir: `/mnt/${user}/farlet`,
    flags: `--account=of-${user}`,
    storage: { path: `/mnt/${user}/volumes` },
  });
  // farlet's rights are granted in them.
  beforeAll(async () => {
    for (const name of Object.values(names)) await cluster.kubectl(["create", "namespace", name]);
  });
  const node = useSshSite(entryOf("me"), { near, otherProviders: [entryOf("her")], config: { admission: {} } });
  const inTeam = (team: keyof typeof names, ...args: string[]) => cluster.kubectl(["-n", names[team], ...args]);

  /** With no word of farlet in it. */
  function applyApp(team: keyof typeof names, claim: object = {}) {
    const script = "echo log-$TEXT; echo claim-$TEXT >/data/file; sleep 3600";
    const more = { envFrom: [{ secretRef: { name: "s" } }], volumeMounts: [{ name: "v", mountPath: "/data" }] };
    const volumes = [{ name: "v", persistentVolumeClaim: { claimName: "data" } }];
    const resources = { requests: { storage: "1Mi" } };
    const input = manifestsOf([
      { apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData: { TEXT: `private-to-${team}` } },
      {
        apiVersion: "v1",
        kind: "PersistentVolumeClaim",
        metadata: { name: "data" },
        spec: { accessModes: ["ReadWriteOnce"], resources, ...claim },
      },
      {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name: "app" },
        spec: { terminationGracePeriodSeconds: 1, containers: [node.shell(script, more)], volumes },
      },
    ]);
    return cluster.kubectl(["-n", names[team], "create", "-f", "-"], { input });
  }

  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(node.farlet.log.slice(-6000))));
  beforeAll(async () => {
    for (const team of [...users, "none"] as const) {
      await cluster.kubectl([
        "label",
        "namespace",
        names[team],
        `farlet.io/provider=${names[team === "none" ? "me" : team]}`,
      ]);
      const tryPod = ["run", "try", "--image=x", "--dry-run=server", "-o", "jsonpath={.spec.nodeSelector}"];
      await eventually(() => inTeam(team, ...tryPod)).toContain("farlet.io/entry");
    }
    for (const user of users) await applyApp(user);
    for (const user of users) await eventually(() => inTeam(user, "logs", "app")).toBe(`log-private-to-${user}\n`);
  });
  afterAll(() =>
    Promise.all(Object.values(names).map((name) => cluster.kubectl(["-n", name, "delete", "pods", "--all"]))),
  );

  test("each namespace's job runs as its user, and is billed to its account", async () => {
    for (const user of users) {
      const { metadata } = await node.pods.client.get(resources.pods, { namespace: names[user], name: "app" });
      const job = await node.slurm.run("squeue", "-h", "-j", metadata.annotations![jobIdKey], "-o", "%U %a");
      expect(job.trim()).toBe(`${siteUsers[user]} of-${user}`);
    }
  });

  test("on no host can one user read the other's Secret, log or claim", () => {
    const { login, far, farther } = node.slurm;
    const search = `grep -rahsoE '(log-|claim-|TEXT.{1,20})private-to-[a-z]+' /mnt /dev/shm /proc/[0-9]*/environ /proc/[0-9]*/cmdline \
      --exclude-dir='kit-*' --exclude-dir=software -D skip || true`;
    for (const user of users) {
      const id = siteUsers[user];
      const asUser = ["setpriv", `--reuid=${id}`, `--regid=${id}`, "--clear-groups", "sh", "-c", search];
      const found = [login, far, farther].map((host) => host.exec(...asUser)).join("");
      for (const kind of ["log-", "claim-", "TEXT.*"]) expect(found).toMatch(new RegExp(`${kind}private-to-${user}`));
      expect(new Set(found.match(/private-to-\w+/g))).toEqual(new Set([`private-to-${user}`]));
    }
  });

  test("a namespace without an entry runs nothing, and gets no volume of another's class", async () => {
    await applyApp("none");
    await eventually(() => inTeam("none", "get", "events")).toContain(
      "this class does not serve the claim's namespace",
    );
    await inTeam("none", "run", "plain", `--image=${node.image}`);
    await eventually(() => inTeam("none", "get", "pod", "plain", "-o", "jsonpath={.status}")).toContain(
      "NamespaceNotServed",
    );
    expect((await node.slurm.run("squeue", "-h", "-o", "%i")).trim().split("\n")).toHaveLength(2);
  });

  test("a site's user who is locked out holds up no other team, also at a start", async () => {
    await node.farlet.kill();
    node.slurm.login.exec(
      "sh",
      "-c",
      `sed 's/^her:/gone:/' /etc/passwd >/run/passwd; mount -n --bind /run/passwd /etc/passwd`,
    );
    await node.farlet.spawn();
    await eventually(() => node.farlet.log).toContain("Permission denied (publickey)");
    await inTeam("me", "run", "later", `--image=${node.image}`, "--restart=Never", "--", "echo", "runs");
    await eventually(() => inTeam("me", "logs", "later")).toBe("runs\n");
    node.slurm.login.exec("umount", "-n", "/etc/passwd");
    await node.farlet.kill();
    await node.start();
  });
});
