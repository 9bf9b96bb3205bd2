/** Compiles a seccomp profile to classic BPF. */

import { constants } from "node:os";
import {
  seccompActions,
  type SeccompAction,
  type SeccompCondition,
  type SeccompProfile,
  type SeccompRule,
} from "../../protocol/seccomp-profile.ts";
import type { Launcher } from "./launcher.ts";
import { hostArchitecture, type Architecture } from "./program.ts";
import { abis } from "./system-calls.ts";

/** A jump goes so many instructions on, or past the end of its condition or of its rule. */
type Target = number | "holds" | "fails";
type Instruction = [code: number, operand: number, ifTrue?: Target, ifFalse?: Target];

const [LOAD, AND, JUMP, IF_EQUAL, IF_ABOVE, IF_AT_LEAST, RETURN] = [0x20, 0x54, 0x05, 0x15, 0x25, 0x35, 0x06];
/** In `struct seccomp_data`. */
const offsets = { number: 0, architecture: 4, args: 16 };
const mostInstructions = 4096;
const SECCOMP_SET_MODE_FILTER = 1;
/** Before Linux 5.16 any filter would otherwise also turn on a mitigation that slows all computation. */
const SECCOMP_FILTER_FLAG_SPEC_ALLOW = 4;

function verdict(action: SeccompAction, errno: number = constants.errno.EPERM): Instruction {
  return [RETURN, seccompActions[action] + (action === "SCMP_ACT_ERRNO" || action === "SCMP_ACT_TRACE" ? errno : 0)];
}

function halves(decimal: string): [high: number, low: number] {
  return [Number(BigInt(decimal) >> 32n), Number(BigInt(decimal) & 0xffffffffn)];
}

/** BPF has 32 bits, so the upper halves are compared first. A 32-bit program's count for nothing. */
function comparison({ index, op, value, valueTwo = "0" }: SeccompCondition, isWide: boolean): Instruction[] {
  const [high, low] = halves(value);
  const [loadHigh, loadLow]: Instruction[] = [4, 0].map((half) => [LOAD, offsets.args + 8 * index + half]);
  const joined = (upper: Instruction[], ...lower: Instruction[]): Instruction[] =>
    [...(isWide ? [loadHigh, ...upper] : []), loadLow, ...lower] as Instruction[];
  if (op === "SCMP_CMP_MASKED_EQ") {
    const [wantedHigh, wantedLow] = halves(`${BigInt(valueTwo) & BigInt(value)}`);
    return joined(
      [
        [AND, high],
        [IF_EQUAL, wantedHigh, 0, "fails"],
      ],
      [AND, low],
      [IF_EQUAL, wantedLow, 0, "fails"],
    );
  }
  // Three of the others are the opposites of the remaining three.
  const [yes, no] = ["SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE"].includes(op)
    ? (["fails", "holds"] as const)
    : (["holds", "fails"] as const);
  if (op === "SCMP_CMP_EQ" || op === "SCMP_CMP_NE") return joined([[IF_EQUAL, high, 0, no]], [IF_EQUAL, low, yes, no]);
  const last = op === "SCMP_CMP_GT" || op === "SCMP_CMP_LE" ? IF_ABOVE : IF_AT_LEAST;
  return joined(
    [
      [IF_ABOVE, high, yes, 0],
      [IF_EQUAL, high, 0, no],
    ],
    [last, low, yes, no],
  );
}

function resolve(label: Target, instructions: Instruction[]): Instruction[] {
  return instructions.map(([code, operand, ...targets], index) => {
    const [ifTrue, ifFalse] = targets.map((target) => (target === label ? instructions.length - index - 1 : target));
    return [code, operand, ifTrue, ifFalse];
  });
}

function ruleFor(number: number, { action, errnoRet, args = [] }: SeccompRule, isWide: boolean): Instruction[] {
  const conditions = args.flatMap((condition) => resolve("holds", comparison(condition, isWide)));
  const test = resolve("fails", [[IF_EQUAL, number, 0, "fails"], ...conditions, verdict(action, errnoRet)]);
  return args.length > 0 ? [...test, [LOAD, offsets.number]] : test;
}

/**
 * The first rule that matches counts. With `isGuard`, nothing gets round it: a call of another architecture kills, and
 * one that is too new to have a name here gets ENOSYS, so that its caller falls back on an older one.
 */
export function compileFilter(profile: SeccompProfile, architecture: Architecture, isGuard: boolean): Buffer {
  const also32 = architecture === "x64" && profile.architectures?.includes("SCMP_ARCH_X86");
  const otherwise = verdict(profile.defaultAction, profile.defaultErrnoRet);
  const program: Instruction[] = [[LOAD, offsets.architecture]];
  for (const abi of also32 ? [abis.x64, abis.ia32] : [abis[architecture]]) {
    const tooNew: Instruction[] = [
      [IF_ABOVE, Math.max(...abi.numbers.values()), 0, 1],
      verdict("SCMP_ACT_ERRNO", constants.errno.ENOSYS),
    ];
    const rules = profile.syscalls.flatMap((rule) =>
      rule.names
        .flatMap((name) => abi.numbers.get(name) ?? [])
        .flatMap((number) => ruleFor(number, rule, abi !== abis.ia32)),
    );
    const block: Instruction[] = [[LOAD, offsets.number], ...(isGuard ? tooNew : []), ...rules, otherwise];
    if (program.length + block.length + 3 > mostInstructions)
      throw new RangeError(`the seccomp profile has too many rules for the kernel's ${mostInstructions} instructions`);
    program.push([IF_EQUAL, abi.audit, 1, 0], [JUMP, block.length], ...block);
  }
  program.push(isGuard ? verdict("SCMP_ACT_KILL_PROCESS") : otherwise);

  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, operand, ifTrue = 0, ifFalse = 0]] of program.entries()) {
    bytes.set([code, 0, ifTrue as number, ifFalse as number], 8 * index);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes;
}

/** Gives the result of the call, which some `flags` make a descriptor. */
export function loadFilter(launcher: Launcher, profile: SeccompProfile, isGuard: boolean, flags = 0): Promise<number> {
  const filter = compileFilter(profile, hostArchitecture(), isGuard);
  return launcher.call("seccomp", SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, [
    filter.length / 8,
    filter,
  ]);
}

/** Conditions that a call's arguments, from the first on, are these. */
export function argumentsAre(...values: number[]): SeccompCondition[] {
  return values.map((value, index) => ({ index, op: "SCMP_CMP_EQ", value: `${value}` }));
}

/** The condition that the bits of `mask` in an argument are those of `value`. */
export function masked(index: number, mask: number, value: number): SeccompCondition {
  return { index, op: "SCMP_CMP_MASKED_EQ", value: `${mask}`, valueTwo: `${value}` };
}
