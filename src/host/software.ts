import { join } from "node:path";

export interface Version {
  major: number;
  minor: number;
  patch: number;
}

/** One file of a project's own release. */
export interface ReleaseFile {
  url: string;
  /** A bare SHA-256 sum, or a list as `sha256sum` prints it. */
  checksumUrl: string;
  program: string;
  /** The program's path inside the file, when that is a tar archive. */
  member?: string;
}

/** Programs that belong together, and so come from one place. */
export interface Software<Program extends string = string> {
  /** What conda-forge, or Debian, calls the package. */
  name: string;
  /** What is installed from conda-forge, or what Debian has apart from its own fixes. */
  version: string;
  programs: readonly Program[];
  /** Makes each program print its version. */
  versionArgs: string[];
  /** Captures the version, for programs that print it to either stream and then fail. It may have only two parts. */
  banner?: RegExp;
  /** Whether a program that we did not install will do. */
  fits(version: Version): boolean;
  /** The versions that fit, in words. */
  needs: string;
  /** farlet's own copy is installed and used even where PATH has one. */
  cacheFirst?: boolean;
  /** It comes from Debian's archive, since conda-forge has no fitting build. */
  fromDebian?: boolean;
  /** Its programs need no other file of conda-forge's packages, so only they are kept. */
  selfContained?: boolean;
  /** Absent when the project publishes no programs. */
  release?(arch: "amd64" | "arm64", env: NodeJS.ProcessEnv): ReleaseFile[];
}

/** The path of each program of one piece of software. */
export type Paths<Program extends string = string> = Record<Program, string>;

export function pathsIn(dir: string, software: Software): Paths {
  return Object.fromEntries(software.programs.map((program) => [program, join(dir, program)]));
}

/** The version in what one of its programs printed for `versionArgs`. */
export function versionIn(output: string, { banner }: Software): Version | undefined {
  if (!banner) return parseVersion(output);
  const short = banner.exec(output)?.[1];
  return short === undefined ? undefined : parseVersion(`${short}.0`);
}

/** The first version in a program's output. */
export function parseVersion(output: string): Version | undefined {
  const match = /(?<![\d.])(\d+)\.(\d+)\.(\d+)/.exec(output);
  return match ? { major: Number(match[1]), minor: Number(match[2]), patch: Number(match[3]) } : undefined;
}

export function formatVersion({ major, minor, patch }: Version): string {
  return `${major}.${minor}.${patch}`;
}
