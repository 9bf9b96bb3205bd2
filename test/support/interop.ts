// Interop tests need parts that not every machine has. Without one a test skips, except in CI, where that would hide it:
//
//   test("...", async (context) => {
//     needs(context, missingRoot() ?? missingProgram("go"));

import type { TestContext } from "vitest";
import { candidatesOnPath } from "../../src/host/programs.ts";

/** Returns only when nothing is missing. Otherwise it skips the test with the reason, or fails it when CI is set. */
export function needs(context: Pick<TestContext, "skip">, missing: string | undefined) {
  if (missing === undefined) return;
  if (process.env.CI) throw new Error(`${missing}, and with CI set no test may skip`);
  context.skip(missing);
}

export function missingRoot() {
  return process.getuid?.() === 0 ? undefined : "this test needs root";
}

export function missingProgram(program: string) {
  return candidatesOnPath(program, process.env).length > 0 ? undefined : `this test needs ${program} on PATH`;
}

/** Gives a function that has a part stopped when the test ends, and passes it on. */
export function keeperOf(context: Pick<TestContext, "onTestFinished">) {
  return <T extends { stop(): Promise<void> }>(part: T) => {
    context.onTestFinished(() => part.stop(), 120_000);
    return part;
  };
}
