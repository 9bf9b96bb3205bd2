import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { judgeExample } from "../../../src/dev/example.ts";
import { kubectlLines } from "../../../src/dev/hints.ts";
import { judgeNodes } from "../../../src/dev/nodes.ts";
import { requireLinux } from "../../../src/dev/platform.ts";
import { ProgressDisplay } from "../../../src/dev/progress-display.ts";
import { waitFor } from "../../../src/dev/wait.ts";
import { shellQuote } from "../../../src/host/shell-quote.ts";
import { scratchDir, writeScript } from "./fixtures.ts";

function longStep(isTTY: boolean) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let text = "";
  const display = new ProgressDisplay({ isTTY, columns: 30, write: (more) => (text += more) }, {});
  display.progress("Installing", "step");
  display.progress("kubectl, 3 of 60 MiB", "detail");
  vi.advanceTimersByTime(6000);
  display.say("Done");
  vi.advanceTimersByTime(60_000);
  return text;
}

test("away from a terminal, a long step adds plain lines", () => {
  expect(longStep(false)).toBe("Installing ...\n  still at it (kubectl, 3 of 60 MiB, 5 s)\nDone\n");
});

test("on a terminal, a long step redraws one line that never wraps", () => {
  const frames = longStep(true).split("\r\x1b[K");
  expect(frames).toContain("| Installing (kubectl, 3 of 6");
  expect(frames.filter((frame) => frame.includes("\n"))).toEqual(["Installing (6.0 s)\n", "Done\n"]);
});

test("the shell reads a quoted word back as it was", () => {
  fc.assert(
    fc.property(fc.array(fc.string(), { minLength: 1 }), (words) => {
      const printed = execFileSync("sh", ["-c", `printf '%s\\n' ${words.map(shellQuote).join(" ")}`]);
      expect(printed.toString()).toBe(`${words.join("\n")}\n`);
    }),
    { numRuns: 25 },
  );
});

test("the hints change PATH only when it would give another kubectl", () => {
  const [ours, other] = [scratchDir(), scratchDir()];
  writeScript(join(other, "kubectl"), "");
  const plane = { kubeconfig: "/k", kubectl: writeScript(join(ours, "kubectl"), "") };
  expect(kubectlLines(plane, false, { PATH: `${ours}:${other}` }).join()).not.toContain("PATH");
  expect(kubectlLines(plane, false, { PATH: `${other}:${ours}` })).toContain(`export PATH=${ours}:"$PATH"`);
});

test.each([
  [{ conditions: [{ type: "Ready", status: "True" }] }, { done: true }],
  [
    { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "cordoned" }] },
    { waiting: "the pod is Pending: Unschedulable: cordoned" },
  ],
  [{ phase: "Failed", reason: "OutOfcpu" }, { failed: "the pod is Failed: OutOfcpu" }],
  [
    { containerStatuses: [{ state: { terminated: { exitCode: 127, reason: "Error" } } }] },
    { failed: "its container ended with exit code 127: Error" },
  ],
])("the example with status %j is judged %j", (status, verdict) => {
  expect(judgeExample({ status } as never)).toEqual(verdict);
});

test("a wait that runs out tells what held it up", async () => {
  const conditions = [{ type: "Ready", status: "False", reason: "BackendDown", message: "no route" }];
  const look = async () => judgeNodes([{ metadata: { name: "hpc" }, status: { conditions } }]);
  await expect(waitFor(0, new AbortController().signal, look)).rejects.toThrow(
    "node hpc is not Ready: BackendDown: no route",
  );
});

test("another system than Linux is refused", () => {
  expect(() => requireLinux("darwin")).toThrow("only on Linux, and this is darwin");
});
