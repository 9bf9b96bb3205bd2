import type { Pod, Secret } from "../../../exports/kube.ts";
import { parseJson, type PodContext, type TokenGrant, WaitingError } from "../../../exports/sdk.ts";
import { prefix } from "../keys.ts";
import { tokenKey, tokensOf } from "../pod/remote-pod.ts";

type Stored = Pick<Secret, "metadata" | "data">;

const grantsAnnotation = `${prefix}grants`;

/** The Secret with a pod's tokens from home. Those in `stored` are kept until they are due. */
export async function tokenSecret(
  pod: Pod,
  stored: Stored | undefined,
  { resolveVolume }: PodContext,
): Promise<Secret> {
  const before = readGrants(stored);
  const wanted = tokensOf(pod.spec).map((token) => ({ ...token, path: tokenKey(token) }));
  const previous = wanted.map(({ path }) => ({
    path,
    mode: 0,
    content: Buffer.from(stored?.data?.[path] ?? "", "base64"),
    grant: before[path],
  }));
  const projected = { sources: wanted.map((serviceAccountToken) => ({ serviceAccountToken })) };
  const volume = await resolveVolume({ name: "tokens", projected }, { previous });
  if (volume.type !== "files") throw new WaitingError("The pod's tokens could not be had.", "FailedMount");
  const grants = Object.fromEntries(volume.files.map(({ path, grant }) => [path, grant]));
  return {
    metadata: { annotations: { [grantsAnnotation]: JSON.stringify({ version: 1, grants }) } },
    data: Object.fromEntries(volume.files.map(({ path, content }) => [path, content.toString("base64")])),
  };
}

/** Tokens whose grants cannot be read are asked for anew. */
function readGrants(secret: Stored | undefined): Record<string, TokenGrant | undefined> {
  const record = parseJson(secret?.metadata?.annotations?.[grantsAnnotation]) as
    | { version?: number; grants?: Record<string, TokenGrant> }
    | null
    | undefined;
  return (record?.version === 1 && record.grants) || {};
}
