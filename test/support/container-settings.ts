// What a pod or its image may ask of a container, on any node that runs real ones.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { temporaryDir } from "./cluster.ts";
import { outputOf, type ContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import { firstContainer } from "./pods.ts";

/** The provider's keys that these tests need. */
export function settingsOptions() {
  return { seccompProfiles: temporaryDir(), devices: ["/dev/kms*", "/dev/farlet-absent"], subordinateIds: "never" };
}

export function testSettings(node: ContainerNode, { seccompProfiles }: ReturnType<typeof settingsOptions>) {
  describe.concurrent("a container", () => {
    test("on the host's network has the host's names", async () => {
      const spec = { hostNetwork: true, hostAliases: [{ ip: "192.0.2.1", hostnames: ["a", "b"] }] };
      expect(
        await outputOf(node, "host-names", "hostname; echo $HOSTNAME; cat /etc/hostname /etc/hosts", {}, spec),
      ).toBe(
        `${hostname()}\n`.repeat(3) +
          `# Kubernetes-managed hosts file (host network).\n${readFileSync("/etc/hosts", "utf8")}` +
          "\n# Entries added by HostAliases.\n192.0.2.1\ta\tb\n",
      );
    });

    test("may write to its image's VOLUMEs, which keep their content and hide no volume of the pod", async () => {
      const config = { Volumes: { "/tmp": {}, "/run/app": {}, "/data/inner": {} } };
      const { reference: image } = await node.registry.push("volumes:1", { config, files: { "/tmp/kept": "kept\n" } });
      const volumeMounts = [{ name: "v", mountPath: "/data" }];
      const spec = {
        volumes: [{ name: "v", emptyDir: {} }],
        initContainers: [node.shell("mkdir /data/inner; echo stored >/data/inner/f", { name: "i", volumeMounts })],
      };
      const script = "touch /tmp/f /run/app/f /f; cat /tmp/kept /data/inner/f";
      const more = { image, volumeMounts, securityContext: { readOnlyRootFilesystem: true } };
      expect(await outputOf(node, "image-volumes", script, more, spec)).toBe(
        "touch: /f: Read-only file system\nkept\nstored\n",
      );
    });

    test("is stopped with a real-time signal if its image says so", async () => {
      const { reference: image } = await node.registry.push("rtmin:1", { config: { StopSignal: "SIGRTMIN+3" } });
      const script = "trap 'exit 37' 37; trap 'exit 15' TERM; echo up; sleep 600 & wait";
      await node.pods.apply("real-time", { restartPolicy: "Never", containers: [node.shell(script, { image })] });
      await eventually(() => node.pods.logs("real-time")).toBe("up\n");
      await node.pods.kubectl(["patch", "pod", "real-time", "-p", '{"spec":{"activeDeadlineSeconds":1}}']);
      const ended = await node.pods.until("real-time", (pod) => firstContainer(pod)?.state?.terminated);
      expect(firstContainer(ended)?.state?.terminated?.exitCode).toBe(37);
    });

    test("that shares its processes has its orphans reaped", async () => {
      const script =
        "orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.1; done; cat /proc/1/comm";
      expect(await outputOf(node, "orphaned", script, {}, { shareProcessNamespace: true })).toBe("pause\n");
    });

    test("that shares its processes takes along one that has made mounts of its own", async () => {
      const stray =
        "unshare -Urm sh -c 'touch /dev/shm/up; exec sleep 987' & until [ -e /dev/shm/up ]; do sleep 0.1; done";
      const spec = { shareProcessNamespace: true, initContainers: [node.shell(stray, { name: "i" })] };
      expect(await outputOf(node, "stray", "ps -o args | grep -c 'sleep 98[7]'", {}, spec)).toBe("0\n");
    });

    test("has the listed devices that its host has", async () => {
      expect(await outputOf(node, "listed", "stat -c '%n %F' /dev/kms* /dev/farlet*")).toBe(
        "/dev/kmsg character special file\nstat: can't stat '/dev/farlet*': No such file or directory\n",
      );
    });

    test("waits for its Localhost seccomp profile, and is then held to it", async () => {
      const securityContext = { seccompProfile: { type: "Localhost", localhostProfile: "team/p.json" } };
      const script =
        "exec 2>&1; mkdir /tmp/d; nc -l -p 1 -w 1; grep Seccomp: /proc/self/status; trap exit TERM; sleep 600 & wait";
      await node.pods.apply("profiled", { containers: [node.shell(script, { securityContext })] });
      const waiting = async () => firstContainer(await node.pods.get("profiled"))?.state?.waiting?.message;
      await eventually(waiting).toMatch(/^cannot load seccomp profile ".*team\/p.json": no such file/);
      const syscalls = [
        { names: ["mkdir", "mkdirat"], action: "SCMP_ACT_ERRNO", errnoRet: 28 },
        { names: ["socket", "recvfrom", "no_such_call"], action: "SCMP_ACT_ERRNO" },
      ];
      mkdirSync(join(seccompProfiles, "team"));
      writeFileSync(
        join(seccompProfiles, "team/p.json"),
        `\ufeff${JSON.stringify({ defaultAction: "SCMP_ACT_ALLOW", syscalls })}\r\n`,
      );
      await eventually(() => node.pods.logs("profiled")).toMatch(
        /^mkdir: .*No space left.*\nnc: .*not permitted\nSeccomp:\t2\n$/,
      );
      expect((await node.pods.tryKubectl(["exec", "profiled", "--", "mkdir", "/tmp/e"])).stderr).toContain(
        "No space left",
      );
      await node.pods.kubectl(["delete", "pod", "profiled"]);
    });
  });
}
