import { request as http } from "node:http";
import { request as https } from "node:https";
import { isIP } from "node:net";
import { readBounded } from "../../async/read-bounded.ts";
import { withDeadline } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import type { Logger } from "../../telemetry/log.ts";
import type { Heartbeat } from "../protocol/wire.ts";

export interface Heartbeats {
  /** Sends one now, or right after the one under way. */
  beat(): void;
  /** Says goodbye, after which nothing is sent. */
  stop(): Promise<void>;
}

const deadlineMs = 5000;

/** It leaves from the address that it names, since farlet compares the two. */
function post(url: URL, heartbeat: Heartbeat, signal: AbortSignal): Promise<void> {
  const { localIP } = heartbeat;
  const headers = { "content-type": "application/json" };
  const options = { method: "POST", headers, agent: false, localAddress: localIP, family: isIP(localIP), signal };
  return new Promise((resolve, reject) => {
    (url.protocol === "https:" ? https : http)(url, options, (response) => {
      readBounded(response, 1, "farlet's answer").then((body) => {
        if (response.statusCode === 200) resolve();
        else reject(new Error(`farlet answered ${response.statusCode} ${body.toString("utf8", 0, 500)}`.trim()));
      }, reject);
    })
      .on("error", reject)
      .end(JSON.stringify(heartbeat));
  });
}

export function startHeartbeats(url: URL, base: Omit<Heartbeat, "state">, everyMs: number, log: Logger): Heartbeats {
  let state = "activated";
  let last = Promise.resolve();
  let isQueued = false;
  let problem: string | undefined;

  async function send(): Promise<void> {
    isQueued = false;
    try {
      await withDeadline(deadlineMs, undefined, (signal) => post(url, { ...base, state }, signal));
      if (problem !== undefined) log.info({}, "heartbeats arrive again");
      problem = undefined;
    } catch (error) {
      if (problem !== messageOf(error)) log.warn({ farlet: url.origin, error }, "cannot send a heartbeat");
      problem = messageOf(error);
    }
  }

  function queue(): void {
    if (!isQueued) last = last.then(send);
    isQueued = true;
  }

  const timer = setInterval(queue, everyMs);
  queue();
  return {
    beat() {
      if (state === "activated") queue();
    },
    stop() {
      clearInterval(timer);
      state = "deactivated";
      queue();
      return last;
    },
  };
}
