/** A namespace's user chooses a webhook's URL, so farlet's host calls only what its configuration lists. */

import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import pLimit from "p-limit";
import { type Cidr, parseNetwork, withinAny } from "../../../exports/sdk.ts";
import { UnaskableError } from "./question.ts";

/** A look-up cannot be ended, and those of names that never answer would take the threads that farlet's own need. */
const oneAtATime = pLimit(1);

export class ForbiddenDestination extends UnaskableError {
  override readonly name = "ForbiddenDestination";

  constructor({ origin }: URL) {
    super(`farlet may not call ${origin}, which is not in controllers.collaSet.ruleWebhooks`);
  }
}

/** An origin or a network. */
export type Destination = string | Cidr;

export function parseDestination(text: string): Destination {
  if (/^https?:\/\/[^\s/?#@*]+\/?$/.test(text) && URL.canParse(text)) return new URL(text).origin;
  try {
    return parseNetwork(text);
  } catch {
    throw new Error(
      "must be an origin with no path, such as https://checks.example, or a network such as 10.96.0.0/12",
    );
  }
}

/** Gives the address that was checked, which is the one to dial. Undefined for a listed origin, which may have any. */
export async function permittedAddress(
  url: URL,
  destinations: readonly Destination[],
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (destinations.includes(url.origin)) return undefined;
  const networks = destinations.filter((one) => typeof one !== "string");
  if (networks.length === 0) throw new ForbiddenDestination(url);
  const host = url.hostname.replace(/^\[|\]$/g, "");
  // A name that is unknown gets the same words as one that leads elsewhere, and is no failure that a rule could ignore.
  const found = isIP(host)
    ? [{ address: host }]
    : await oneAtATime(() => (signal?.aborted ? [] : lookup(host, { all: true }).catch(() => [])));
  const address = found.map((one) => one.address).find(withinAny(networks));
  if (address === undefined) throw new ForbiddenDestination(url);
  return address;
}
