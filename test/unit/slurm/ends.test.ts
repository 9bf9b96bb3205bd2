import fc from "fast-check";
import { expect, test } from "vitest";
import { parseSlurmTime } from "../../../src/pods/protocol/slurm-time.ts";
import { JobKills } from "../../../src/pods/supervisor/cgroups/job-kills.ts";
import { jobExitCode } from "../../../src/pods/supervisor/job/exit-code.ts";
import { secondsUntilStop } from "../../../src/pods/supervisor/job/notices.ts";
import { parseStanding } from "../../../src/pods/supervisor/job/slurm-clients.ts";
import { parseConfig } from "../../../src/providers/slurm/partitions.ts";
import { withTimes } from "../../../src/providers/slurm/time-limit.ts";

test("a time is read in each of Slurm's forms, and nothing else is", () => {
  fc.assert(
    fc.property(fc.nat(400), fc.nat(99), fc.nat(99), fc.nat(99), (d, h, m, s) => {
      const [day, hour, minute] = [d * 86_400, h * 3600, m * 60];
      const forms = [`${m}`, `${m}:${s}`, `${h}:${m}:${s}`, `${d}-${h}`, `${d}-${h}:${m}`, `${d}-${h}:${m}:${s}`];
      expect(forms.map(parseSlurmTime)).toEqual([
        minute,
        minute + s,
        hour + minute + s,
        day + hour,
        day + hour + minute,
        day + hour + minute + s,
      ]);
    }),
  );
  expect(["UNLIMITED", "NOT_SET", "", "1:2:3:4"].map(parseSlurmTime)).toEqual([
    Infinity,
    undefined,
    undefined,
    undefined,
  ]);
});

test("a job's standing is read from squeue", () => {
  const read = (output: string) => parseStanding(output, 1000);
  expect(read("2:00   1:10   0:50  950  1070  N/A \n")).toEqual({
    limit: 120,
    left: 70,
    endTime: 1070,
    preempted: false,
  });
  expect(read("1:00 INVALID 1:10 930 990 N/A\n")?.left).toBe(0);
  expect(secondsUntilStop(read("UNLIMITED UNLIMITED 0:50 950 NONE N/A")!, 30)).toBe(Infinity);
  expect(read("")).toBeUndefined();
  const graced = ["10:00 5:00 5:00 700 1059 999", "UNLIMITED UNLIMITED 5:00 700 NONE 999"];
  const resumed = ["10:00 5:00 5:00 600 1299 800", "UNLIMITED UNLIMITED 5:00 600 NONE 800"];
  expect([...graced, ...resumed].filter((output) => read(output)?.preempted)).toEqual(graced);
});

test("a deadline never raises a limit, and a limit that it lowered stops no pod before the deadline", () => {
  const seconds = fc.integer({ min: 1, max: 1e6 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1e5 }), seconds, seconds, (minutes, deadline, grace) => {
      const times = { activeDeadlineSeconds: deadline, terminationGracePeriodSeconds: grace };
      const options = withTimes(new Map([["time", `${minutes}`]]), times);
      const limit = Number(options.get("time")) * 60;
      expect(limit).toBeLessThanOrEqual(Math.min(minutes * 60, deadline + grace + 70));
      if (limit < minutes * 60)
        expect(secondsUntilStop({ limit, left: limit, preempted: false }, grace)).toBeGreaterThan(deadline);
      expect(Number(`${options.get("signal")}`.split("@")[1])).toBeLessThan(2 ** 16);
    }),
  );
});

test.for([
  ["ProctrackType = proctrack/linuxproc\nPreemptType = preempt/none", true, false],
  ["ProctrackType = proctrack/cgroup\nPreemptType = preempt/qos\nSignalChildrenProcesses = no", false, true],
  ["ProctrackType = proctrack/cgroup\nPreemptType = (null)\nSignalChildrenProcesses = yes", true, false],
])("a site's way to end jobs is read from %j", ([text, signalsAll, preempts]) => {
  expect(parseConfig(`KillWait   = 30 sec\n${text}`)).toEqual({ killWaitSeconds: 30, signalsAll, preempts });
});

test("a job exits with the code of the container that failed its pod", () => {
  const containers = ["sidecar", "init", "regular"].map((kind) => ({ name: kind, kind }));
  const codeOf = (codes: (number | undefined)[], more = {}) => {
    const records = codes.map((exitCode, n) => [
      containers[n].name,
      { facts: { state: exitCode === undefined ? {} : { terminated: { exitCode } } } },
    ]);
    return jobExitCode({ containers }, { containers: Object.fromEntries(records), ...more });
  };
  expect([codeOf([143, 0, 0]), codeOf([143, 4, undefined]), codeOf([0, 0, 3]), codeOf([0, 0, undefined])]).toEqual([
    0, 4, 3, 1,
  ]);
  expect([codeOf([0, 0, 0], { failure: {} }), codeOf([0, 0, 0], { signalled: "terminated" })]).toEqual([1, 143]);
});

test("a kill for memory in a job is put down to its victim alone", () => {
  let count = 5;
  const kills = new JobKills(() => count);
  const [early, stopped, victim, late] = [kills.follow(), kills.follow(), kills.follow(), kills.follow()];
  count++;
  expect([early.wasKilled(1, false), stopped.wasKilled(137, true)]).toEqual([false, false]);
  expect([victim.wasKilled(137, false), late.wasKilled(137, false)]).toEqual([true, false]);

  const parentOfVictim = kills.follow();
  count++;
  expect(parentOfVictim.wasKilled(1, false)).toBe(true);
});
