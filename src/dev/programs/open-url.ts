import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { candidatesOnPath } from "../../host/programs.ts";
import { proxyFromEnvironment } from "../../kube/client/connection/proxy.ts";

export interface Body {
  chunks: AsyncIterator<Uint8Array, undefined>;
  /** 0 when it is not known. */
  total: number;
}

/** Node.js's `fetch` knows no proxy, so curl goes through one. Aborting `signal` releases whatever is open. */
export async function openUrl(url: string, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Body> {
  const proxy = proxyFromEnvironment(new URL(url), env);
  const [curl] = proxy ? candidatesOnPath("curl", env) : [];
  // In the environment, other users cannot read the proxy's password.
  if (curl) return { chunks: fromCurl(curl, url, { ...env, ALL_PROXY: proxy?.href }, signal), total: 0 };
  const response = await fetch(url, { signal });
  if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
  return { chunks: response.body.values(), total: Number(response.headers.get("content-length")) };
}

async function* fromCurl(
  curl: string,
  url: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array, undefined> {
  const args = ["--disable", "--fail", "--silent", "--show-error", "--location", "--globoff", "--url", url];
  const child = spawn(curl, args, { env, signal, stdio: ["ignore", "pipe", "pipe"] });
  const ended = Promise.all([once(child, "close"), text(child.stderr)]);
  // A reader that gives up never awaits it.
  ended.catch(() => undefined);
  yield* child.stdout as AsyncIterable<Uint8Array>;
  const [, said] = await ended;
  if (child.exitCode !== 0) throw new Error(said.trim() || "curl failed");
}
