import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { meaningOf } from "../../../host/files.ts";
import type { Container, Pod } from "../../../kube/api/types.ts";
import { WaitingError } from "../../../sdk/provider.ts";
import type { Isolation } from "../../protocol/pod-folder.ts";
import {
  seccompActions,
  seccompComparisons,
  type SeccompAction,
  type SeccompProfile,
  type SeccompRule,
} from "../../protocol/seccomp-profile.ts";

const maxProfileBytes = 256 * 1024;

/** Nothing would answer a container that waited for an agent. */
const action = z.enum(Object.keys(seccompActions).filter((name) => name !== "SCMP_ACT_NOTIFY") as SeccompAction[]);
const errno = z.int().min(0).max(4095).optional();
const word = z
  .union([z.int().nonnegative().transform(String), z.string().regex(/^\d+$/, { abort: true })])
  .refine((text) => BigInt(text) < 2n ** 64n, "must fit in 64 bits");
const condition = z.object({
  index: z.int().min(0).max(5),
  op: z.enum(seccompComparisons),
  value: word.default("0"),
  valueTwo: word.optional(),
});
const listOf = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z
    .array(item)
    .nullish()
    .transform((list) => list ?? []);
const profileSchema = z.object({
  defaultAction: action,
  defaultErrnoRet: errno,
  architectures: listOf(z.string()),
  syscalls: listOf(z.object({ names: z.array(z.string()), action, errnoRet: errno, args: listOf(condition) })),
});

/** To runc, conditions are alternatives once two of them are about the same argument. */
function alternatives({ args = [], ...rule }: SeccompRule): SeccompRule[] {
  const repeats = new Set(args.map(({ index }) => index)).size < args.length;
  return repeats ? args.map((one) => ({ ...rule, args: [one] })) : [{ ...rule, args }];
}

/** Gives the rules in the order in which they count for runc. Throws with the cause. */
export function parseProfile(text: string): SeccompProfile {
  // As numbers, they would be rounded.
  const exact = text.replaceAll(/("value(?:Two)?"\s*:\s*)(\d{16,})/g, '$1"$2"');
  const { data, error } = profileSchema.safeParse(JSON.parse(exact));
  if (!data)
    throw new Error(
      error.issues
        .slice(0, 3)
        .map(({ path, message }) => `${path.join(".")}: ${message}`)
        .join("; "),
    );
  const rules = data.syscalls
    .filter((rule) => rule.action !== data.defaultAction || rule.errnoRet !== data.defaultErrnoRet)
    .flatMap(alternatives);
  return { ...data, syscalls: rules.sort((a, b) => Number(Boolean(a.args?.length)) - Number(Boolean(b.args?.length))) };
}

async function readProfile(path: string): Promise<SeccompProfile> {
  const stats = await stat(path);
  if (!stats.isFile() || stats.size > maxProfileBytes)
    throw new Error(`it is no file of at most ${maxProfileBytes / 1024} KiB`);
  return parseProfile(new TextDecoder().decode(await readFile(path)));
}

/** A `Localhost` profile is read from `folder` on farlet's host. The API server sees that its path stays in there. */
export async function seccompOf({ spec }: Pod, container: Container, folder: string): Promise<Isolation["seccomp"]> {
  const { type, localhostProfile = "" } =
    container.securityContext?.seccompProfile ?? spec.securityContext?.seccompProfile ?? {};
  if (type !== "Localhost") return type === "RuntimeDefault" ? type : undefined;
  const path = join(folder, localhostProfile);
  return readProfile(path).catch((error: unknown) => {
    throw new WaitingError(`cannot load seccomp profile "${path}": ${meaningOf(error)}`, "CreateContainerError");
  });
}
