import { InvalidArgumentError } from "commander";
import { parseDuration } from "../data/duration.ts";
import { messageOf } from "../data/errors.ts";

/** In milliseconds. */
export function durationArgument(text: string): number {
  try {
    return parseDuration(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}
