import { once } from "node:events";
import { type IncomingMessage, request as plainRequest } from "node:http";
import { request as tlsRequest } from "node:https";
import { isIP, type LookupFunction } from "node:net";
import { parseJson, readBounded, withDeadline } from "../../../exports/sdk.ts";
import { type Destination, permittedAddress } from "./destinations.ts";
import type { Endpoint } from "./question.ts";

const deadlineMs = 10_000;
const mostAnswerMiB = 1;

function pinnedTo(address: string): LookupFunction {
  const family = isIP(address);
  return (_, { all }, done) => (all ? done(null, [{ address, family }]) : done(null, address, family));
}

/** A POST of `body`, or else a GET. It follows no redirect, and tells nothing of an answer that is no success. */
export function exchange(
  { url: text, caBundle = "" }: Endpoint,
  body: object | undefined,
  listed: readonly Destination[],
  parent: AbortSignal,
): Promise<unknown> {
  return withDeadline(deadlineMs, parent, async (signal) => {
    const url = new URL(text);
    const address = await permittedAddress(url, listed, signal);
    const request = (url.protocol === "https:" ? tlsRequest : plainRequest)(url, {
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json" },
      // A bundle of one empty line is a common placeholder.
      ca: Buffer.from(caBundle, "base64").toString().trim() || undefined,
      lookup: address === undefined ? undefined : pinnedTo(address),
      agent: false,
      signal,
    });
    try {
      // An error after the headers also ends the body, which reports it.
      request.on("error", () => {}).end(body && JSON.stringify(body));
      const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
      const status = response.statusCode ?? 0;
      if (status < 200 || status > 299) throw new Error(`it answered with the status ${status}`);
      return parseJson((await readBounded(response, mostAnswerMiB, "its answer")).toString());
    } finally {
      request.destroy();
    }
  });
}
