// For an account that has subordinate ids. test/interop/ordinary-user.test.ts makes one.

import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { debianProgram } from "../../../src/dev/programs/debian.ts";
import { lockHolder } from "../../../src/host/lock.ts";
import { cacheDir } from "../../../src/host/program-cache.ts";
import { runAsOwner, subordinateIds } from "../../../src/host/subordinate-ids.ts";
import * as resources from "../../../src/kube/api/resources.ts";
import { MemoryFolder } from "../../../src/pods/protocol/memory-folder.ts";
import { supervisorLock } from "../../../src/pods/protocol/pod-folder.ts";
import { boundVolume, claimSpec, newStorage } from "../../support/claims.ts";
import { temporaryDir } from "../../support/cluster.ts";
import { outputOf, useContainerNode } from "../../support/container-fixture.ts";
import { eventually } from "../../support/eventually.ts";
import { withLibraries } from "../../support/images.ts";
import { processesNaming } from "../../support/processes.ts";
import { useSlurmNode } from "../../support/slurm-node.ts";

describe.skipIf(!subordinateIds()).each(["local", "slurm"])("with subordinate ids, on %s", (provider) => {
  const [storage, ofHost] = [newStorage(), temporaryDir()];
  const options = { hostPaths: [ofHost] };
  const node =
    provider === "local"
      ? useContainerNode(options, { storage })
      : useSlurmNode({ unwatched: true, provider: options, config: { storage } });
  const asApp = { securityContext: { runAsUser: 999 } };
  const mounting = (...names: string[]) => ({ volumeMounts: names.map((name) => ({ name, mountPath: `/${name}` })) });
  const told = async (name: string) =>
    (await node.pods.events(name)).flatMap(({ reason, message }) => (reason === "OneIdentity" ? message : []));
  async function claim(name: string) {
    const metadata = { namespace: node.pods.namespace, name };
    await node.pods.client.create(resources.persistentVolumeClaims, { metadata, spec: claimSpec(storage.className) });
    return [{ name: "data", persistentVolumeClaim: { claimName: name } }];
  }

  let image: string;
  beforeAll(async () => {
    const { "/opt/id": id, ...libraries } = withLibraries("/opt/id", "/usr/bin/id");
    const files = {
      ...libraries,
      ...withLibraries("/bin/gosu", await debianProgram(cacheDir(process.env), "gosu", "gosu")),
      "/opt/id": { ...id, mode: 0o4755 },
      "/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:999:998::/home/app:/bin/sh\n",
      "/etc/group": "root:x:0:\napp:x:998:\nstaff:x:50:other,app\n",
      "/etc/shadow": { content: "secret", mode: 0o600 },
      "/home/app/": { mode: 0o700, uid: 999, gid: 998 },
      "/home/app/gone": "",
    };
    const layers = [{ "/home/app/": files["/home/app/"], "/home/app/.wh.gone": "" }];
    image = (await node.registry.push("users:1", { files, layers })).reference;
  });

  describe.concurrent("a container", () => {
    test("has the image's owners and groups, and no right to another user's files", async () => {
      const script =
        "id -G; stat -c %u:%g:%a ~ /etc; touch ~/f; ls ~; cat /etc/shadow; grep CapEff /proc/self/status >/dev/stdout";
      expect(await outputOf(node, "owners", script, { image, ...asApp })).toBe(
        "998 50\n999:998:700\n0:0:755\nf\ncat: can't open '/etc/shadow': Permission denied\nCapEff:\t0000000000000000\n",
      );
    });

    test("changes owners and users for real, under a seccomp profile too", async () => {
      const script =
        "touch /f; chown 5:6 /f; stat -c %u:%g /f; su app -c 'id -u; rm -f /f'; gosu app id -u; grep CapEff /proc/self/status";
      const securityContext = { seccompProfile: { type: "RuntimeDefault" } };
      expect(await outputOf(node, "real", script, { image, securityContext })).toBe(
        "5:6\n999\nrm: can't remove '/f': Permission denied\n999\nCapEff:\t00000000a80425fb\n",
      );
      expect(await told("real")).toEqual([]);
    });

    test.for([
      [undefined, "0\n"],
      [false, "999\n"],
    ] as const)("runs a set-user-ID program with allowPrivilegeEscalation: %s", async ([allowed, answer]) => {
      const securityContext = { runAsUser: 999, allowPrivilegeEscalation: allowed };
      expect(await outputOf(node, `setuid-${allowed}`, "/opt/id -u", { image, securityContext })).toBe(answer);
    });

    test("gets its volumes with the fsGroup, also after an update", async () => {
      const secret = { metadata: { namespace: node.pods.namespace, name: "key" }, stringData: { a: "1" } };
      await node.pods.client.create(resources.secrets, secret);
      const volumes = [
        { name: "empty", emptyDir: {} },
        { name: "key", secret: { secretName: "key", defaultMode: 0o400 } },
        ...(await claim("grouped")),
      ];
      const volumeMounts = [
        ...mounting("empty", "key", "data").volumeMounts,
        { name: "key", mountPath: "/one", subPath: "a" },
        { name: "empty", mountPath: "/sub", subPath: "x/y" },
      ];
      const script = `id -G; touch /sub/f /data/f; stat -Lc %u:%g:%a /empty /key/a /one /sub/f /data/f
        until [ "$(cat /key/a)" = 2 ]; do sleep 0.1; done; stat -Lc %g:%a /key/a`;
      const securityContext = {
        runAsUser: 999,
        fsGroup: 2000,
        supplementalGroups: [7],
        supplementalGroupsPolicy: "Strict",
      };
      const output = outputOf(node, "grouped", script, { image, volumeMounts }, { volumes, securityContext });
      await eventually(() => node.pods.logs("grouped")).toContain("644");
      await node.pods.kubectl(["patch", "secret", "key", "-p", '{"stringData":{"a":"2"}}']);
      expect(await output).toBe(
        "998 7 2000\n0:2000:2777\n0:2000:440\n0:2000:440\n999:2000:644\n999:2000:644\n2000:440\n",
      );
    });

    test("gets a subPath from a folder that another user has closed", async () => {
      const closing = "umask 077; mkdir -p /empty/closed/in; echo kept >/empty/closed/in/f";
      const spec = {
        volumes: [{ name: "empty", emptyDir: {} }],
        initContainers: [node.shell(closing, { name: "i", ...asApp, ...mounting("empty") })],
      };
      const volumeMounts = [{ name: "empty", mountPath: "/in", subPath: "closed/in" }];
      expect(await outputOf(node, "closed", "cat /in/f", { volumeMounts }, spec)).toBe("kept\n");
    });

    test("is evicted for what it hides in a closed folder", async () => {
      const script =
        "mkdir -m 700 /empty/closed; head -c 3000000 /dev/zero >/empty/closed/f; trap exit TERM; sleep 600 & wait";
      const volumes = [{ name: "empty", emptyDir: { sizeLimit: "1Mi" } }];
      await node.pods.apply("hoarder", {
        volumes,
        containers: [node.shell(script, { ...asApp, ...mounting("empty") })],
      });
      expect((await node.pods.phase("hoarder", "Failed")).status?.reason).toBe("Evicted");
    });

    test("leaves nothing of any user behind, in its pod's folders or its claim", async () => {
      const volumes = [{ name: "empty", emptyDir: {} }, ...(await claim("removed"))];
      const script =
        "umask 077; for d in /empty /data /dev/shm /tmp; do mkdir $d/closed; touch $d/closed/f; done; echo made";
      const more = { ...asApp, ...mounting("empty", "data") };
      expect(await outputOf(node, "litter", script, more, { volumes })).toBe("made\n");
      const [{ metadata }, { folder }] = [await node.pods.get("litter"), await boundVolume(node.pods, "removed")];
      expect(statSync(join(folder, "closed")).uid).toBe((subordinateIds()?.uids.first ?? 0) + 998);
      await node.pods.kubectl(["delete", "pod/litter", "pvc/removed"]);
      await eventually(() => [folder, `${folder}.owners`].filter(existsSync)).toEqual([]);
      const pods =
        "workDir" in node
          ? join(node.workDir, readdirSync(node.workDir)[0], "pods", node.node)
          : join(node.farlet.stateDir, "providers", node.node, "pods");
      const left = () =>
        [pods, "/dev/shm"].flatMap((path) => readdirSync(path)).filter((name) => name.includes(metadata.uid));
      await eventually(left).toEqual([]);
    });

    test("keeps one identity for the host's own files, for data that was written with one, and for a far id", async () => {
      writeFileSync(join(ofHost, "mine"), "mine\n", { mode: 0o600 });
      const volumes = [{ name: "data", hostPath: { path: ofHost } }];
      const securityContext = { runAsUser: 999, fsGroup: 5 };
      const script = "cat /data/mine; touch /data/new";
      expect(await outputOf(node, "at-home", script, mounting("data"), { volumes, securityContext })).toBe("mine\n");
      expect(statSync(join(ofHost, "new")).uid).toBe(process.getuid?.());
      await eventually(() => told("at-home")).toEqual([expect.stringContaining('volume "data" is a path of the host')]);

      const old = await claim("old");
      expect(
        await outputOf(node, "first", "echo mine >/data/mine; chmod 600 /data/mine", mounting("data", "host"), {
          volumes: [...old, { ...volumes[0], name: "host" }],
        }),
      ).toBe("");
      expect(await outputOf(node, "second", script, mounting("data"), { volumes: old, securityContext })).toBe(
        "mine\n",
      );
      await eventually(() => told("second")).toEqual([expect.stringContaining("is used with one identity")]);

      const far = { image, securityContext: { runAsUser: 1_000_660_000 } };
      expect(await outputOf(node, "far", "id -u; touch /f", far)).toBe("1000660000\n");
    });

    test("keeps one identity for a claim that a pod with one has mounted, and not yet written to", async () => {
      const volumes = await claim("early");
      const withHost = { volumes: [...volumes, { name: "host", hostPath: { path: ofHost } }] };
      expect(await outputOf(node, "idler", "true", mounting("data", "host"), withHost)).toBe("");
      expect(await outputOf(node, "follower", "stat -c %u /data", { ...asApp, ...mounting("data") }, { volumes })).toBe(
        "999\n",
      );
    });

    test("waits, with the cause, for a claim whose files have other subordinate ids", async () => {
      const volumes = await claim("moved");
      await outputOf(node, "before", "touch /data/f", mounting("data"), { volumes });
      const record = `${(await boundVolume(node.pods, "moved")).folder}.owners`;
      writeFileSync(record, readFileSync(record, "utf8").replace(/u\d+/, "u7"));
      await node.pods.apply("after", { volumes, containers: [node.shell("true", mounting("data"))] });
      await eventually(async () => JSON.stringify(await node.pods.events("after"))).toContain(
        "the pod's volumes belong to the subordinate ids u7+",
      );
      await node.pods.kubectl(["delete", "pod", "after"]);
    });

    test("shares its processes and a terminal as another user", async () => {
      const containers = [
        node.shell("exec sleep 600", { name: "a", ...asApp }),
        node.shell("exec sleep 601", { name: "b", ...asApp }),
      ];
      await node.pods.apply("shared", { shareProcessNamespace: true, containers });
      await node.pods.ready("shared");
      const script =
        "for p in $(grep -l 'slee[p]' /proc/[0-9]*/cmdline | cut -d/ -f3); do ls -d /proc/$p/root/bin/sh; done | wc -l";
      expect(await node.pods.kubectl(["exec", "shared", "-c", "a", "--", "sh", "-c", script])).toBe("2\n");
      await node.pods.apply("terminal", {
        restartPolicy: "Never",
        containers: [node.shell("stat -c %u $(tty) >/dev/tty", { tty: true, stdin: true, ...asApp })],
      });
      await eventually(() => node.pods.logs("terminal")).toMatch(/^999\r?\n$/);
      await node.pods.kubectl(["delete", "pod", "shared"]);
    });
  });

  test.runIf(provider === "local")(
    "a container that has dropped to another user ends with its supervisor",
    async () => {
      await node.pods.apply("orphan", {
        restartPolicy: "Never",
        containers: [node.shell("exec gosu app sh -c 'echo up; sleep 6543; :'", { image })],
      });
      await eventually(() => node.pods.logs("orphan")).toBe("up\n");
      const { uid } = (await node.pods.get("orphan")).metadata;
      const holder = lockHolder(join(node.farlet.stateDir, "providers", node.node, "pods", uid), supervisorLock);
      await node.farlet.kill();
      process.kill(holder?.pid ?? NaN, "SIGKILL");
      await eventually(() => processesNaming("sleep 6543")).toEqual([]);
      await node.farlet.start();
    },
  );
});

const ids = subordinateIds();
test.runIf(ids)("a pod that is left to a later supervisor frees the memory that another user holds", async () => {
  const memory = new MemoryFolder(temporaryDir(), "left", temporaryDir(), "/none");
  const folder = memory.make();
  await runAsOwner(ids!, ["sh", "-c", 'mkdir "$0" && touch "$0/f" && chown -R 999 "$0"', join(folder, "theirs")]);
  memory.drop();
  expect(existsSync(folder)).toBe(false);
});
