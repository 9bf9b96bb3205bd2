/** Creates and updates, real or as dry runs. */

import { ApiError, type KubeClient, type RequestOptions, type Resource } from "../../../exports/kube.ts";
import type { Stored } from "../api/types.ts";
import type { Answer, Write } from "../plan/plan.ts";
import { kinds } from "../plan/view.ts";

export interface Caller {
  client: KubeClient;
  signal: AbortSignal;
}

export function resourceOf({ kind }: Pick<Write, "kind">): Resource<Stored> {
  return kinds[kind] as Resource<Stored>;
}

export async function send({ client, signal }: Caller, write: Write, more: RequestOptions = {}): Promise<Stored> {
  const { verb, object, subresource } = write;
  const options = { subresource, signal, ...more };
  const stored = await (verb === "create"
    ? client.create(resourceOf(write), object, options)
    : client.update(resourceOf(write), object, options));
  const { managedFields: _, ...metadata } = stored.metadata;
  return { ...stored, metadata };
}

/** Whether the answer to a dry run speaks against the object itself. A full quota does not speak against a new pod, for which the old one makes room. */
function isRefusal(error: unknown, { verb }: Write): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  if (error.code === 404) return verb === "update" && !error.status.details?.name;
  return [400, 403, 413, 422].includes(error.code) && (verb === "update" || !isAboutQuota(error));
}

function isAboutQuota({ message }: ApiError): boolean {
  return /exceeded quota|status unknown for quota/.test(message);
}

/** Asks what the API server would say, and stores nothing. */
export async function tryOut(caller: Caller, write: Write, isStrict = write.verb === "create"): Promise<Answer> {
  try {
    await send(caller, write, { dryRun: true, isStrict });
  } catch (error) {
    if (isRefusal(error, write)) {
      const unknownFields = Array.from(error.message.matchAll(/unknown field "([^"]+)"/g), ([, path = ""]) => path);
      if (isStrict && unknownFields.length > 0) return { ...(await tryOut(caller, write, false)), unknownFields };
      // The name in it is that of no object.
      const refusal = error.message.replace(/^\w+ "[^"]*" is (invalid|forbidden): /, "");
      return { refusal, isInvalid: error.code !== 403 };
    }
    const isHarmless = error instanceof ApiError && (error.reason === "AlreadyExists" || isAboutQuota(error));
    if (!isHarmless) throw error;
  }
  return {};
}
