import { spawn } from "node:child_process";
import { once } from "node:events";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { signalProcess } from "../../../src/host/process-identity.ts";
import { CpuLedger } from "../../../src/pods/supervisor/stats/cpu-ledger.ts";
import { UsageMeter } from "../../../src/pods/supervisor/stats/usage-meter.ts";

const step = fc.record({
  kind: fc.constantFrom("fork", "work", "work", "end", "sample"),
  who: fc.nat(),
  ns: fc.nat(99),
});

test.for([
  ["equals what was used while every process is waited for", true],
  ["never falls, and never exceeds what was used, when none is", false],
] as const)("the ledger %s", ([, waits]) =>
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const ledger = new CpuLedger();
      const alive = [{ id: "main", own: 0, reaped: 0 }];
      let [used, last] = [0, 0];
      for (const [index, { kind, who, ns }] of steps.entries()) {
        const at = who % alive.length;
        if (kind === "fork") alive.push({ id: `${index}`, own: 0, reaped: 0 });
        if (kind === "work") {
          alive[at]!.own += ns;
          used += ns;
        }
        if (kind === "end" && at > 0) {
          const { own, reaped } = alive.splice(at, 1)[0]!;
          if (waits) alive[ns % at]!.reaped += own + reaped;
        }
        if (kind !== "sample") continue;
        const total = ledger.add(new Map(alive.map((each) => [each.id, each])));
        expect(total).toBeGreaterThanOrEqual(waits ? used : last);
        expect(total).toBeLessThanOrEqual(used);
        last = total;
      }
    }),
  ),
);

function totals(...samples: Record<string, [own: number, reaped: number]>[]) {
  const ledger = new CpuLedger();
  return samples.map((sample) =>
    ledger.add(new Map(Object.entries(sample).map(([id, [own, reaped]]) => [id, { own, reaped }]))),
  );
}

test("a child that is waited for in the middle of a sample counts once", () => {
  expect(totals({ main: [1, 0], child: [50, 0] }, { main: [1, 0] }, { main: [1, 60] })).toEqual([51, 51, 61]);
});

test("a child that nobody waits for does not hide later work", () => {
  const samples = totals({ main: [1, 0], child: [50, 0] }, { main: [2, 0] }, { main: [3, 0] }, { main: [3, 7] });
  expect(samples).toEqual([51, 52, 53, 60]);
});

test("a process is still measured after its parent has ended", async () => {
  const hold = "globalThis.held = Buffer.alloc(64 << 20, 1); console.log(); setInterval(() => {}, 1e6)";
  const parent = spawn("sh", ["-c", '"$0" -e "$1" & read _', process.execPath, hold], { detached: true });
  onTestFinished(() => signalProcess(-parent.pid!, "SIGKILL"));
  const exited = once(parent, "exit");
  const meter = new UsageMeter();
  meter.include({ pid: parent.pid!, exited });
  await once(parent.stdout, "data");
  const before = await meter.measure();
  parent.stdin.end();
  await exited;
  const after = await meter.measure();
  expect(after.workingSetBytes).toBeGreaterThan(64 << 20);
  expect(after.cpuNanoseconds).toBeGreaterThanOrEqual(before.cpuNanoseconds);
});
