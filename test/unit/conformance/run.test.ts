import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { conformanceCases } from "../../support/conformance.ts";

const settings = { NODE: "n", IMAGE: "a:1", IMAGE2: "a:2" };

function run(args: string[], env: object = settings) {
  return spawnSync("conformance/run", args, {
    encoding: "utf8",
    env: { PATH: process.env.PATH, KUBECONFIG: "/dev/null", ...env },
  });
}

test("--help needs no settings", () => {
  expect(run(["--help"], {})).toMatchObject({ status: 0, stdout: expect.stringMatching(/^usage: /) });
});

test.for([
  [["--recrod"], {}, "unknown option --recrod"],
  [["no-such"], {}, "there is no case 'no-such'"],
  [["no/such.sh"], {}, "there is no case 'no/such.sh'"],
  [["--skip"], {}, "--skip needs the names of cases"],
  [["--skip", "exec,no-such"], {}, "there is no case 'no-such'"],
  [["--skip", "exec,job", "job", "conformance/cases/exec.sh"], {}, "every case is skipped"],
  [["--skip", "job,network-*", "job", "network-api", "network-udp"], {}, "every case is skipped"],
  [["--skip", "no-such-group-*"], {}, "there is no case 'no-such-group-*'"],
  [[], { NODE: "" }, "NODE is not set"],
  [[], { IMAGE2: undefined }, "IMAGE2 is not set"],
  [[], { JOBS: "0" }, "JOBS must be a positive number"],
  [[], { WAIT_SECONDS: "1m" }, "WAIT_SECONDS must be a positive number"],
  [[], { PORTS: "8080" }, "PORTS must be a range"],
  [["exec", "job"], { PORTS: "8080-8080" }, "PORTS must hold a port for each of the 2 cases"],
  [["exec"], { PORTS: "65535-65536" }, "PORTS must end at 65535 or below"],
] as const)("%j with %j is refused before the cluster is asked: %s", ([args, env, message]) => {
  expect(run([...args], { ...settings, ...env })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(message),
  });
});

test("every case says what it shows, and has an answer", () => {
  const whole = /^# \S[^]*\nexit # The kubelet answers:\n[^]*\S/;
  const broken = conformanceCases.filter((name) => !whole.test(readFileSync(`conformance/cases/${name}.sh`, "utf8")));
  expect(broken).toEqual([]);
});
