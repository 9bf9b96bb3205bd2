// Debian's nginx, PostgreSQL and Redis, started as their official images start them: as root, with no runAsUser.

import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { subordinateIds } from "../../src/host/subordinate-ids.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Container, PodSpec } from "../../src/kube/api/types.ts";
import { claimSpec, newStorage } from "../support/claims.ts";
import { outputOf, useContainerNode } from "../support/container-fixture.ts";
import { eventually } from "../support/eventually.ts";
import { withLibraries, type TestImage } from "../support/images.ts";
import { missingProgram, needs } from "../support/interop.ts";
import { useSlurmNode } from "../support/slurm-node.ts";

const missing = missingProgram("apt-get");
const postgres = "/usr/lib/postgresql/15";

const entryPoints = {
  nginx: `echo 'user app; daemon off; error_log /dev/stderr; pid /tmp/pid; events {}
    http { access_log /dev/stdout; server { listen 80; root /var/www; } }' >/tmp/conf
    echo served >/var/www/index.html; exec nginx -e /dev/stderr -c /tmp/conf`,
  redis: `if [ "$(id -u)" = 0 ]; then find . ! -user app -exec chown app {} +; exec gosu app "$0"; fi
    exec redis-server`,
  postgres: `export PGDATA=/data/pg; mkdir -p $PGDATA /var/run/postgresql; chmod 700 $PGDATA
    if [ "$(id -u)" = 0 ]; then find $PGDATA /var/run/postgresql ! -user app -exec chown app {} +; exec gosu app "$0"; fi
    [ -s $PGDATA/PG_VERSION ] || initdb --no-sync --username=postgres
    exec postgres`,
};

async function serversImage(): Promise<TestImage> {
  const packages = ["nginx", "redis-tools", "postgresql-15", "postgresql-client-15", "gosu"];
  const root = await debianPackage(cacheDir(process.env), "stock-servers", { packages, withLibraries: true });
  const libraries = join(root, "usr/lib", `${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`);
  const programs = [
    "/usr/sbin/nginx",
    "/usr/sbin/gosu",
    "/usr/bin/redis-cli",
    "/usr/bin/redis-check-rdb",
    ...["bin/initdb", "bin/postgres", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so"].map(
      (name) => `${postgres}/${name}`,
    ),
  ];
  const shared = readdirSync(join(root, "usr/share/postgresql"), { recursive: true, encoding: "utf8" })
    .map((name) => `/usr/share/postgresql/${name}`)
    .filter((path) => !path.includes("/man/") && statSync(root + path, { throwIfNoEntry: false })?.isFile());
  const files = Object.assign(
    {
      "/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:999:999::/home:/bin/sh\n",
      "/etc/group": "root:x:0:\napp:x:999:\n",
      "/usr/bin/redis-server": { link: "redis-check-rdb" },
      "/var/lib/nginx/": {},
    },
    ...programs.map((path) => withLibraries(path, root + path, libraries)),
    ...shared.map((path) => ({ [path]: { content: readFileSync(root + path) } })),
    ...Object.entries(entryPoints).map(([name, script]) => ({
      [`/${name}`]: { content: `#!/bin/sh -e\n${script}\n`, mode: 0o755 },
    })),
  );
  return {
    files,
    config: { Env: [`PATH=${postgres}/bin:/usr/sbin:/usr/bin:/bin`], WorkingDir: "/data", StopSignal: "SIGINT" },
  };
}

let servers: TestImage;
beforeAll(async () => {
  if (!missing) servers = await serversImage();
});

describe.for(["local", "slurm"])("on %s", (provider) => {
  const storage = newStorage();
  const node =
    provider === "local" ? useContainerNode({}, { storage }) : useSlurmNode({ unwatched: true, config: { storage } });
  let image: string;
  beforeAll(async () => {
    if (!missing) image = (await node.registry.push("servers:1", servers)).reference;
  });

  async function serve(name: string, more: Partial<Container> = {}, spec: Partial<PodSpec> = {}) {
    await node.pods.apply(name, {
      restartPolicy: "Never",
      containers: [{ name: "c", image, command: [`/${name}`], ...more }],
      ...spec,
    });
    const { status } = await node.pods.until(name, (pod) => pod.status?.phase !== "Pending");
    expect(status?.phase, await node.pods.logs(name)).toBe("Running");
    return (...command: string[]) => node.pods.kubectl(["exec", name, "--", ...command]);
  }
  const remove = (name: string) => node.pods.kubectl(["delete", "pod", name]);

  test("nginx serves from workers that are not root", async (context) => {
    needs(context, missing);
    const run = await serve("nginx");
    await node.pods.kubectl(["label", "pod", "nginx", "app=web"]);
    await node.pods.kubectl(["create", "service", "clusterip", "web", "--tcp=80"]);
    const fetchPage = "until wget -qO- http://web 2>/dev/null; do sleep 0.1; done";
    expect(await outputOf(node, "client", fetchPage)).toBe("served\n");
    const worker = (file: string) => run("sh", "-c", `cat /proc/$(cut -d' ' -f1 /proc/1/task/1/children)/${file}`);
    if (subordinateIds()) expect(await worker("status")).toContain("Uid:\t999\t");
    else expect(await worker("uid_map")).toMatch(/^ +999 /);
    await remove("nginx");
  });

  test("Redis answers, and saves", async (context) => {
    needs(context, missing);
    const run = await serve("redis");
    await eventually(() => run("redis-cli", "save")).toBe("OK\n");
    await remove("redis");
  });

  test("PostgreSQL answers, and its data outlasts its pod", async (context) => {
    needs(context, missing);
    const metadata = { namespace: node.pods.namespace, name: "data" };
    await node.pods.client.create(resources.persistentVolumeClaims, { metadata, spec: claimSpec(storage.className) });
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
    for (const [query, answer] of [
      ["create table t as select 42", "SELECT 1\n"],
      ["table t", "42\n"],
    ]) {
      const run = await serve("postgres", { volumeMounts: [{ name: "data", mountPath: "/data" }] }, { volumes });
      const ask = (sql: string) => run("psql", "-h", "127.0.0.1", "-U", "postgres", "-Atc", sql);
      await eventually(() => ask("select 1")).toBe("1\n");
      expect(await ask(query)).toBe(answer);
      await remove("postgres");
    }
  });
});
