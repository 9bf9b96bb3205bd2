/** A pod's other users close folders to the account. A child of the supervisor that is root of their ids works there. */

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { errorCode } from "../../../data/errors.ts";
import { systemPath } from "../../../host/run-to-end.ts";
import { asOwner, runAsOwner, type SubordinateIds } from "../../../host/subordinate-ids.ts";
import { causeOf } from "./handle.ts";

/** The supervisor's first argument that makes it this child. */
export const asOwnerFlag = "--as-owner";

/** The child finds it by its name. */
type Task<Args extends unknown[], Result> = { name: string; run(...args: Args): Result };
type Answer = { value: unknown } | { message: string; code: string | undefined };

function child(): string[] {
  return [process.execPath, process.argv[1] ?? "", asOwnerFlag];
}

function valueIn(output: Buffer): unknown {
  const answer = deserialize(output) as Answer;
  if ("value" in answer) return answer.value;
  throw Object.assign(new Error(answer.message), answer);
}

/** For a short task: the supervisor stands still meanwhile. */
export function doAsOwnerNow<Args extends unknown[], Result>(
  ids: SubordinateIds,
  { name }: Task<Args, Result>,
  args: Args,
): Result {
  const [program = "", ...rest] = asOwner(ids, child());
  const options = {
    input: serialize([name, args]),
    env: { PATH: systemPath },
    stdio: "pipe",
    timeout: 60_000,
  } as const;
  return valueIn(execFileSync(program, rest, options)) as Result;
}

export async function doAsOwner<Args extends unknown[]>(
  ids: SubordinateIds,
  { name }: Task<Args, void>,
  args: Args,
  signal: AbortSignal,
): Promise<void> {
  valueIn(await runAsOwner(ids, child(), { name, signal, input: [serialize([name, args])] }));
}

export async function answerAsOwner(tasks: Task<never[], unknown>[]): Promise<void> {
  const [name, args] = deserialize(readFileSync(0)) as [string, never[]];
  let answer: Answer;
  try {
    answer = { value: tasks.find((task) => task.name === name)?.run(...args) };
  } catch (error) {
    answer = { message: causeOf(error), code: errorCode(error) };
  }
  await new Promise((written) => process.stdout.write(serialize(answer), written));
}
