/**
 * The far end of an SSH link: `node BUNDLE SITE-BUNDLE GREETING`. It joins each stream to the `Target` in the header
 * `target`, or answers with the header `failure`. It opens no shared file, so no hang there holds it up.
 */

import { once } from "node:events";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../data/errors.ts";
import { dialPlace } from "../../host/dial.ts";
import { actAsHelper } from "../../host/helper-process.ts";
import { spawnSite } from "../spawn.ts";
import { serveFarlet } from "../wire.ts";
import { joinDatagrams } from "./datagrams.ts";
import { holdLease } from "./lease.ts";
import type { Target } from "./target.ts";

const [, , siteBundle = "", greeting = ""] = process.argv;

async function reach(target: Exclude<Target, { udp: number }>, signal: AbortSignal): Promise<Socket> {
  if (!("claim" in target)) return dialPlace(target, signal);
  const { socket, stderr, kill } = spawnSite(siteBundle, target.claim ? [target.claim] : []);
  stderr.on("data", (chunk: Buffer) => process.stderr.write(chunk));
  signal.addEventListener("abort", kill);
  return socket.once("end", () => socket.destroy());
}

actAsHelper();
process.stdout.write(`\n${greeting} 0\n`);
// farlet speaks first, so that nothing follows the greeting before it has read that.
void once(process.stdin, "readable").then(() =>
  serveFarlet(async (stream, headers, signal) => {
    const target = JSON.parse(decodeURIComponent(String(headers["target"]))) as Target;
    if ("udp" in target) return (stream.respond(), joinDatagrams(stream, target.udp, signal));
    const socket = await reach(target, signal).catch((error: unknown) => {
      stream.resume().respond({ failure: encodeURIComponent(messageOf(error)) }, { endStream: true });
    });
    if (!socket) return;
    signal.addEventListener("abort", () => socket.destroy());
    if (signal.aborted) return void socket.destroy();
    stream.respond();
    await Promise.all([pipeline(socket, stream), pipeline(stream, socket)]);
  }).on("session", (session) => holdLease(session, () => process.exit(1))),
);
