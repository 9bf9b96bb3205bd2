import { constants, tmpdir } from "node:os";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseProfile } from "../../../src/pods/client/runtimes/seccomp.ts";
import { seccompComparisons } from "../../../src/pods/protocol/seccomp-profile.ts";
import { Launcher } from "../../../src/pods/supervisor/launcher/launcher.ts";
import { hostArchitecture } from "../../../src/pods/supervisor/launcher/program.ts";
import { compileFilter, loadFilter } from "../../../src/pods/supervisor/launcher/seccomp-filter.ts";
import { abis } from "../../../src/pods/supervisor/launcher/system-calls.ts";
import { runtimeDefault } from "../../../src/pods/supervisor/runtimes/apptainer/seccomp.ts";

const holds = {
  SCMP_CMP_EQ: (given, value) => given === value,
  SCMP_CMP_NE: (given, value) => given !== value,
  SCMP_CMP_LT: (given, value) => given < value,
  SCMP_CMP_LE: (given, value) => given <= value,
  SCMP_CMP_GT: (given, value) => given > value,
  SCMP_CMP_GE: (given, value) => given >= value,
  SCMP_CMP_MASKED_EQ: (given, mask, value) => (given & mask) === (value & mask),
};

test("the kernel refuses a call just when its rule's conditions hold, on both halves of an argument", async () => {
  const half = fc.bigInt(0n, 2n);
  const word = fc.tuple(half, half).map(([high, low]) => (high << 32n) + low);
  const condition = fc.record({
    index: fc.nat(1),
    op: fc.constantFrom(...seccompComparisons),
    value: word,
    valueTwo: word,
  });
  const calls = fc.array(fc.tuple(word, word), { minLength: 10, maxLength: 10 });
  const property = fc.asyncProperty(fc.array(condition, { maxLength: 2 }), calls, async (conditions, argumentLists) => {
    const args = conditions.map((one) => ({ ...one, value: `${one.value}`, valueTwo: `${one.valueTwo}` }));
    const syscalls = [{ names: ["umask"], action: "SCMP_ACT_ERRNO", args }] as const;
    const launcher = await Launcher.start(tmpdir());
    try {
      await launcher.call("prctl", 38, 1);
      await loadFilter(launcher, { defaultAction: "SCMP_ACT_ALLOW", syscalls: [...syscalls] }, true);
      for (const given of argumentLists) {
        const refused = conditions.every(({ index, op, value, valueTwo }) => holds[op](given[index], value, valueTwo));
        expect(await launcher.attempt("umask", ...given.map(Number))).toBe(!refused);
      }
    } finally {
      launcher.close();
    }
  });
  await fc.assert(property, { numRuns: 60 });
});

test("every call that the default profile names exists, so none is misspelt", () => {
  const known = (name: string) => Object.values(abis).some(({ numbers }) => numbers.has(name));
  expect(runtimeDefault.syscalls.flatMap(({ names }) => names).filter((name) => !known(name))).toEqual([]);
});

test("a profile that allows every call by name fits, and a larger one is refused", () => {
  const names = [...new Set([...abis.x64.numbers.keys(), ...abis.ia32.numbers.keys()])];
  const profile = (times: number) => ({
    defaultAction: "SCMP_ACT_ERRNO" as const,
    architectures: ["SCMP_ARCH_X86"],
    syscalls: Array.from({ length: times }, () => ({ names, action: "SCMP_ACT_ALLOW" as const })),
  });
  expect(compileFilter(profile(1), "x64", true).length).toBeLessThan(8 * 4096);
  expect(() => compileFilter(profile(10), hostArchitecture(), true)).toThrow("too many rules");
});

const withRules = (syscalls: string) => `{ "defaultAction": "SCMP_ACT_ERRNO", "syscalls": ${syscalls} }`;

test("a profile's rules count as they do for runc, and keep all 64 bits", () => {
  const either =
    '[{ "index": 0, "op": "SCMP_CMP_EQ", "value": 18446744073709551615 }, { "index": 0, "op": "SCMP_CMP_EQ" }]';
  const rules = `[{ "names": ["a"], "action": "SCMP_ACT_ALLOW", "args": ${either} },
    { "names": ["b"], "action": "SCMP_ACT_ERRNO" },
    { "names": ["c"], "action": "SCMP_ACT_ERRNO", "errnoRet": ${constants.errno.ENOSYS}, "args": null }]`;
  expect(parseProfile(withRules(rules)).syscalls).toMatchObject([
    { names: ["c"], args: [] },
    { names: ["a"], args: [{ value: "18446744073709551615" }] },
    { names: ["a"], args: [{ value: "0" }] },
  ]);
  expect(parseProfile(withRules("null")).syscalls).toEqual([]);
});

test.for([
  ['[{ "names": ["a"], "action": "SCMP_ACT_NOTIFY" }]', "syscalls.0.action"],
  ['[{ "name": "a", "action": "SCMP_ACT_ALLOW" }]', "syscalls.0.names"],
  ['[{ "names": [], "action": "SCMP_ACT_LOG", "args": [{ "index": 6, "op": "SCMP_CMP_EQ" }] }]', "args.0.index"],
  [
    '[{ "names": [], "action": "SCMP_ACT_LOG", "args": [{ "index": 0, "op": "SCMP_CMP_EQ", "value": "x" }] }]',
    "args.0.value",
  ],
  ["[", "JSON"],
])("the rules %s are refused for %s", ([rules, cause]) => {
  expect(() => parseProfile(withRules(rules))).toThrow(cause);
});
