/**
 * A container's log is a folder. Instance N writes `N.0.log`, `N.1.log` and so on, then makes `N.end`. No file is
 * renamed, so a reader on a shared file system needs nothing but names. `N.behind` is there while the writer has
 * output that the disk has not taken.
 *
 * A record is a line in the format of the CRI: `TIME STREAM TAG TEXT`, where TAG is `P` if the text goes on in the
 * next record of that stream and `F` if a newline ended it. Text is handled as latin1, which keeps every byte.
 */

import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode } from "../../../data/errors.ts";

/** TIME has nine decimals and both streams have six letters, so each field has a fixed place. */
export const timeLength = 30;
export const tagOffset = timeLength + 8;
export const textOffset = tagOffset + 2;

export function segmentPath(folder: string, instance: number, segment: number): string {
  return join(folder, `${instance}.${segment}.log`);
}

export function endMarkerPath(folder: string, instance: number): string {
  return join(folder, `${instance}.end`);
}

export function behindMarkerPath(folder: string, instance: number): string {
  return join(folder, `${instance}.behind`);
}

export function podFolderOf(logFolder: string): string {
  return dirname(dirname(logFolder));
}

export interface LogListing {
  /** In order. */
  segments: number[];
  /** The instance will write no more. */
  ended: boolean;
  /** It wrote more than the files have. */
  behind: boolean;
}

export function listLog(folder: string, instance: number): LogListing {
  let names: string[];
  try {
    names = readdirSync(folder);
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw error;
    names = [];
  }
  const parts = names.map((name) => name.split(".")).filter(([first]) => first === `${instance}`);
  const segments = parts.filter((part) => part[2] === "log").map((part) => Number(part[1]));
  return {
    segments: segments.sort((a, b) => a - b),
    ended: segments.length === 0 || parts.some((part) => part[1] === "end"),
    behind: parts.some((part) => part[1] === "behind"),
  };
}
