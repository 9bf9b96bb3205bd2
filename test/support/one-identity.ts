// How stock entry points start as root and drop to their own user, on any node that runs real containers.

import { chownSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { candidatesOnPath } from "../../src/host/programs.ts";
import { temporaryDir } from "./cluster.ts";
import { outputOf, type ContainerNode } from "./container-fixture.ts";
import { eventually } from "./eventually.ts";
import { withLibraries } from "./images.ts";

/** As PostgreSQL's: it runs itself again as its user, who must own the data. `DROP` is how. */
const entryPoint = `#!/bin/sh -e
if [ "$(id -u)" = 0 ]; then
  mkdir -p /data; chown -R app:app /data
  [ ! -e /data/dropped ] || { echo "still root"; exit 1; }
  touch /data/dropped
  eval "exec $DROP"
fi
echo "$(id -u):$(id -G) owns $(stat -c %u:%g /data)" >/dev/stdout
`;

const ways = {
  gosu: "/opt/gosu app $0",
  setpriv: "/opt/setpriv --reuid=app --regid=app --clear-groups $0",
  su: "su app -c $0",
  chroot: "/opt/chroot --userspec=999:998 / $0",
  setuid: `/opt/perl -e '$) = "998 998"; $( = 998; $> = 999; $< = 999; exec "/entry"'`,
};

/** Debian keeps chroot in /usr/sbin, which is not on an ordinary user's PATH. */
function hostProgram(name: string) {
  const [path] = candidatesOnPath(name, { PATH: `${process.env.PATH}:/usr/sbin` });
  if (!path) throw new Error(`the tests need ${name}`);
  return path;
}

export function testOneIdentity(node: ContainerNode) {
  describe.concurrent("a container that starts as root", () => {
    let image: string;
    beforeAll(async () => {
      const files = {
        ...withLibraries("/opt/gosu", await debianProgram(cacheDir(process.env), "gosu", "gosu")),
        ...Object.assign(
          {},
          ...["setpriv", "chroot", "perl", "tar"].map((name) => withLibraries(`/opt/${name}`, hostProgram(name))),
        ),
        "/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:999:998::/home:/bin/sh\n",
        "/etc/group": "root:x:0:\napp:x:998:\n",
        "/entry": { content: entryPoint, mode: 0o755 },
      };
      image = (await node.registry.push("stock:1", { files, config: { Env: ["PATH=/opt:/bin"] } })).reference;
    });
    const told = async (name: string) =>
      (await node.pods.events(name)).filter(({ reason }) => reason === "OneIdentity");

    test("drops to its own user in each usual way, and its pod is told once", async () => {
      const securityContext = { seccompProfile: { type: "RuntimeDefault" } };
      const containers = Object.entries(ways).map(([name, value]) => ({
        name,
        image,
        command: ["/entry"],
        env: [{ name: "DROP", value }],
      }));
      containers.push({ ...containers[0], name: "confined", securityContext } as never);
      await node.pods.apply("drops", { restartPolicy: "Never", containers });
      await node.pods.until("drops", ({ status }) => ["Succeeded", "Failed"].includes(status?.phase ?? ""));
      for (const { name } of containers)
        expect(`${name}: ${await node.pods.logs("drops", "-c", name)}`).toBe(`${name}: 999:998 owns 999:998\n`);
      await eventually(() => told("drops")).toMatchObject([{ count: 1 }]);
    });

    test("stays root beside a child that has dropped, which cannot come back", async () => {
      const script = `perl -e '$> = 999; $< = 999; print "$<\\n"; $> = 0; print "$!\\n"'; id -u`;
      expect(await outputOf(node, "parent", script, { image })).toBe("999\nOperation not permitted\n0\n");
    });

    test("gains no capability by a change of its group, and loses all with its user", async () => {
      const script = `perl -e 'sub has { open F, "/proc/self/status"; print grep /CapEff/, <F> }
        has; $( = 7; has; $< = 7; has; $( = 0; print "$!\\n"'; gosu 0:7 grep CapEff /proc/self/status`.replaceAll(
        "$(",
        "$$$$(",
      );
      const securityContext = {
        capabilities: { drop: ["ALL"], add: ["SETUID", "SETGID"] },
        seccompProfile: { type: "RuntimeDefault" },
      };
      const [both, none] = ["c0", "00"].map((mask) => `CapEff:\t00000000000000${mask}\n`);
      expect(await outputOf(node, "capable", script, { image, securityContext })).toBe(
        `${both}${both}${none}Operation not permitted\n${both}`,
      );
    });

    test("may neither chown nor drop once it has given up the capabilities", async () => {
      const securityContext = { capabilities: { drop: ["CHOWN", "SETUID", "SETGID"] } };
      const script = "exec 2>/dev/null; chown 999 /tmp || echo no chown; gosu app id || echo no gosu";
      expect(await outputOf(node, "powerless", script, { image, securityContext })).toBe("no chown\nno gosu\n");
    });

    test("takes an ordinary user's file from kubectl cp, with GNU tar", async () => {
      const file = join(temporaryDir(), "f");
      writeFileSync(file, "hi");
      if (process.getuid?.() === 0) chownSync(file, 1000, 1000);
      await node.pods.apply("copied", { containers: [node.shell("trap exit TERM; sleep 600 & wait", { image })] });
      await node.pods.ready("copied");
      expect(await node.pods.kubectl(["exec", "copied", "--", "tar", "--version"])).toContain("GNU tar");
      expect(await told("copied")).toEqual([]);
      await node.pods.kubectl(["cp", file, "copied:/tmp/f"]);
      expect(await node.pods.kubectl(["exec", "copied", "--", "cat", "/tmp/f"])).toBe("hi");
      await node.pods.kubectl(["delete", "pod", "copied"]);
    });
  });
}
