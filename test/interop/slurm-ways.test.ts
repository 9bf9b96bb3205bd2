// Sites whose clients find Slurm, or prove who they are, only by a variable. Debian 12's Slurm 22.05 is too old for two
// of these, so they run with the one that FARLET_BIN_DIR names, which scripts/unpack-slurm.sh gives.

import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { onLoopback } from "../../src/dev/slurm/loopback.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import { temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { missingRoot } from "../support/interop.ts";
import { freePort } from "../support/ports.ts";
import { processesNaming } from "../support/processes.ts";
import { useSlurmNode } from "../support/slurm-node.ts";
import { ownSlurm, type TestSlurm } from "../support/slurm.ts";

const binDir = process.env.FARLET_BIN_DIR ?? "";
const release = existsSync(join(binDir, "slurmdbd"))
  ? Number(/\d+\.\d+/.exec(execFileSync(join(binDir, "slurmd"), ["-V"], { encoding: "utf8" }))?.[0])
  : 0;

function secretFile(path: string, content: string | Buffer = randomBytes(64)) {
  writeFileSync(path, content, { mode: 0o600 });
  return path;
}

/** A node whose farlet has a slurm.conf by which, without the variables that `start` gives, no client gets through. */
function useWay(
  start: (dir: string) => Promise<{ slurm: TestSlurm; conf: string; variables: Record<string, string> }>,
) {
  const [dir, env] = [temporaryDir(), {} as Record<string, string>];
  const node = useSlurmNode({
    provider: { binDir },
    env,
    async startSlurm() {
      const { slurm, conf, variables } = await start(dir);
      Object.assign(env, { SLURM_CONF: secretFile(join(dir, "client.conf"), conf), ...variables });
      return slurm;
    },
  });

  test("runs and cancels jobs, which get none of it", async () => {
    const { SLURM_CONF, ...variables } = env;
    const lacking = { SLURM_CONF, SLURM_SACK_SOCKET: join(dir, "none") };
    expect(() => execFileSync(join(binDir, "squeue"), { env: lacking, stdio: "pipe" })).toThrow("error");
    const pod = await node.run("running", "env; sleep 600", undefined, { terminationGracePeriodSeconds: 1 });
    const { status } = await node.pods.until(
      "running",
      (seen) => seen.status?.phase === "Running" || /Busy|Unreachable|Refused/.test(`${seen.status?.reason}`),
    );
    expect(status?.phase, status?.message).toBe("Running");
    await eventually(() => node.pods.logs("running")).toContain("PATH=");
    const environments = processesNaming(pod.metadata.uid).map((pid) => readFileSync(`/proc/${pid}/environ`, "utf8"));
    expect(environments.join()).toContain("FARLET_JOB_ID=");
    for (const name of Object.keys(variables)) expect(environments.join()).not.toContain(`${name}=`);
    expect(environments.join()).not.toContain("client.conf");

    const held = await node.run("held", "true", "--hold");
    await node.pods.until("held", ({ status }) => status?.message?.includes("JobHeldUser"));
    await node.pods.kubectl(["delete", "pod", "held"]);
    expect(await node.jobsFor(held)).toEqual([expect.stringContaining("CANCELLED")]);
  });
  return { node, env };
}

describe.skipIf(release < 23.02)("SLURM_JWT", () => {
  const { node, env } = useWay(async (dir) => {
    const settings = ["AuthAltTypes=auth/jwt", `AuthAltParameters=jwt_key=${secretFile(join(dir, "jwt.key"))}`];
    const slurm = await ownSlurm({ settings });
    const token = (await slurm.run("scontrol", "token")).replace("SLURM_JWT=", "");
    const conf = readFileSync(slurm.conf, "utf8").replace(/^AuthInfo=.*/m, `AuthInfo=socket=${dir}/none`);
    return { slurm, conf, variables: { SLURM_JWT: token } };
  });

  test("is in no file of farlet's or Slurm's, no log and no command line", () => {
    const files = [node.workDir, node.farlet.dir, node.slurm.dir]
      .flatMap((dir) => readdirSync(dir, { recursive: true, withFileTypes: true }))
      .filter((entry) => entry.isFile() && !entry.name.startsWith("."))
      .map((entry) => join(entry.parentPath, entry.name));
    expect(files).toContainEqual(expect.stringMatching(/job\.\d+\/environment$/));
    expect(files.filter((path) => existsSync(path) && readFileSync(path).includes(env.SLURM_JWT))).toEqual([]);
    expect(node.farlet.log).not.toContain(env.SLURM_JWT);
    expect(processesNaming(env.SLURM_JWT)).toEqual([]);
  });
});

describe.skipIf(release < 25.05 || missingRoot())("SLURM_SACK_SOCKET", () => {
  useWay(async (dir) => {
    const here = await onLoopback(undefined);
    // slurmctld has its socket at a fixed path, so it gets a /run of its own.
    const script = `mount -n -t tmpfs tmpfs /run; mkdir /run/slurmctld; mount -n --bind "$0" /run/slurmctld
      cp -p "$1" "$(dirname "$SLURM_CONF")"; shift; exec "$@"`;
    const own = ["unshare", "--mount", "sh", "-ec", script, dir, secretFile(join(dir, "slurm.key"))];
    const slurm = await ownSlurm({
      controller: { ...here, command: [...here.command, ...own] },
      settings: ["AuthAltTypes=auth/slurm"],
    });
    const conf = readFileSync(slurm.conf, "utf8")
      .replace("auth/munge", "auth/slurm")
      .replace(/^AuthAltTypes.*/m, "");
    return { slurm, conf, variables: { SLURM_SACK_SOCKET: join(dir, "sack.socket") } };
  });
});

describe.skipIf(release === 0)("SLURM_CLUSTERS", () => {
  const stops: (() => Promise<unknown>)[] = [];
  function serve([program, ...args]: string[], env: NodeJS.ProcessEnv) {
    const child = spawn("setpriv", ["--pdeathsig=KILL", program, ...args], { env, stdio: "ignore" });
    const ended = once(child, "close");
    stops.push(() => (child.kill("SIGKILL"), ended));
  }
  afterAll(() => Promise.all(stops.map((stop) => stop())));

  async function startDatabase(dir: string, port: number) {
    const packages = ["mariadb-server-core"];
    const root = await debianPackage(cacheDir(process.env), "mariadb", { packages, withLibraries: true });
    const libraries = readdirSync(join(root, "usr/lib")).map((name) => join(root, "usr/lib", name));
    mkdirSync(join(dir, "data"));
    const places = [`--basedir=${root}/usr`, `--datadir=${dir}/data`, `--socket=${dir}/socket`, `--port=${port}`];
    const flags = ["--bind-address=127.0.0.1", "--skip-grant-tables", `--user=${userInfo().username}`];
    const [program, ...args] = [join(root, "usr/sbin/mariadbd"), "--no-defaults", ...places, ...flags];
    const env = { LD_LIBRARY_PATH: libraries.join(":"), PATH: process.env.PATH };
    // slurmdbd keeps procedures in these.
    const tables = readFileSync(join(root, "usr/share/mysql/mysql_system_tables.sql"), "utf8");
    const input = `CREATE DATABASE mysql;\nUSE mysql;\n${tables}`;
    execFileSync(program, [...args, "--bootstrap"], { env, input, stdio: "pipe" });
    serve([program, ...args], env);
    await eventually(() => existsSync(join(dir, "socket"))).toBe(true);
  }

  const { node } = useWay(async (dir) => {
    const [here, databasePort, port] = [await onLoopback(undefined), await freePort(), await freePort()];
    await startDatabase(dir, databasePort);
    const slurm = await ownSlurm();
    const plain = readFileSync(slurm.conf, "utf8");
    const shared = plain.match(/^(Auth(Type|Info)|SlurmUser|PluginDir)=.*/gm)!;
    const storage = `StorageType=accounting_storage/mysql\nStorageHost=127.0.0.1\nStoragePort=${databasePort}`;
    const own = `DbdHost=${here.hostname}\nDbdAddr=127.0.0.1\nDbdPort=${port}\nPidFile=${dir}/pid\nCommunicationParameters=NoInAddrAny`;
    secretFile(join(slurm.dir, "slurmdbd.conf"), [...shared, own, storage, ""].join("\n"));
    serve([...here.command, join(binDir, "slurmdbd"), "-D"], { ...slurm.env, PATH: process.env.PATH });
    const accounting = `AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1
AccountingStoragePort=${port}\nAccountingStoragePass=${slurm.dir}/munge/socket\nAccountingStorageEnforce=limits\n`;
    await slurm.stopController();
    writeFileSync(slurm.conf, plain + accounting);
    await eventually(async () => manage(slurm, "show", "cluster")).toContain("Cluster");
    manage(slurm, "add", "cluster", "farlet");
    manage(slurm, "add", "account", "lab");
    manage(slurm, "add", "user", userInfo().username, "account=lab");
    rmSync(join(slurm.dir, "state/clustername"));
    await slurm.startController();
    const elsewhere = plain
      .replace("=farlet", "=login")
      .replace(/^SlurmctldPort=.*/m, `SlurmctldPort=${await freePort()}`);
    return { slurm, conf: `${elsewhere}${accounting}MessageTimeout=2\n`, variables: { SLURM_CLUSTERS: "farlet" } };
  });
  const manage = ({ env }: TestSlurm, ...args: string[]) =>
    execFileSync(join(binDir, "sacctmgr"), ["--immediate", ...args], { env, encoding: "utf8", stdio: "pipe" });

  test("keeps a pod waiting at the account's limit on submitted jobs", async () => {
    const limit = (jobs: number) =>
      manage(node.slurm, "modify", "user", userInfo().username, "set", `MaxSubmitJobs=${jobs}`);
    limit(1);
    await eventually(() => node.slurm.run("scontrol", "show", "assoc_mgr")).toContain("MaxSubmitJobs=1(");
    await node.run("patient", "true");
    await node.pods.until("patient", ({ status }) => status?.reason === "SlurmBusy");
    limit(-1);
    await node.pods.phase("patient", "Succeeded");
  });
});
