import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useHostNode } from "../../support/host-fixture.ts";
import { quick } from "../../support/host-network.ts";
import { needs, missingProgram } from "../../support/interop.ts";
import { condition, shell } from "../../support/pods.ts";
import { freePort } from "../../support/ports.ts";

const node = useHostNode();

/** Shares its port by SO_REUSEPORT, answers with that status, and prints each request. */
function server(port: number, status: number) {
  const program = `use IO::Socket::INET; $| = 1; $SIG{PIPE} = "IGNORE";
    my $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:${port}", Listen => 9, ReusePort => 1) or die;
    while (my $c = $s->accept) { my $r = <$c> or next; print $r; while (<$c>) { last if /^\\s*$/ } print $c "HTTP/1.0 ${status} x\\r\\n\\r\\n" }`;
  return `perl -e '${program}'`;
}

function apply(name: string, script: string, port: number) {
  const readinessProbe = { httpGet: { port, path: `/${name}` }, periodSeconds: 1, timeoutSeconds: 30 };
  return node.pods.apply(name, { ...quick, containers: [shell(script, { readinessProbe })] });
}

test("of two pods that share a port by SO_REUSEPORT, each gets its own probes", async (context) => {
  needs(context, missingProgram("perl"));
  const port = await freePort();
  await Promise.all([apply("well", server(port, 200), port), apply("ill", server(port, 500), port)]);
  const requests = async (name: string) => (await node.pods.tryKubectl(["logs", name])).stdout.trim().split(/\r?\n/);
  for (const name of ["well", "ill"]) await eventually(async () => (await requests(name)).length).toBeGreaterThan(9);
  for (const name of ["well", "ill"]) expect(new Set(await requests(name))).toEqual(new Set([`GET /${name} HTTP/1.1`]));
  const ready = async (name: string) => condition(await node.pods.get(name), "Ready")?.status;
  await eventually(async () => [await ready("well"), await ready("ill")]).toEqual(["True", "False"]);
});

test("a server that has left its container's process tree answers the pod's probes", async (context) => {
  needs(context, missingProgram("perl"));
  const port = await freePort();
  await apply("daemon", `(setsid ${server(port, 200)} &); sleep 600`, port);
  await node.pods.ready("daemon");
  expect(await node.pods.logs("daemon")).toContain("GET /daemon");
});
