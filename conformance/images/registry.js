import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { digestOf } from "./image.js";

/** Ends the registry and removes its folder when the input ends, which it does however this process dies. */
const guard = `exec 3<&0; "$1" serve "$2/config.yml" & pid=$!
(read -r _ <&3; kill -9 $pid) >/dev/null 2>&1 &
wait $pid 2>/dev/null; rm -rf "$2"`;

const keptRequests = 10_000;

/** Serves a registry, which is empty unless it has another's `storage`. Port 0 in the address means any free one. */
export async function serveRegistry(program, { address, htpasswd, tls, token, ...given }) {
  const folder = mkdtempSync(join(tmpdir(), "farlet-registry-"));
  const path = join(folder, "htpasswd");
  const { storage = folder } = given;
  const config = { version: "0.1", storage: { filesystem: { rootdirectory: storage } }, http: { addr: address, tls } };
  if (token) config.auth = { token };
  if (htpasswd !== undefined) {
    writeFileSync(path, htpasswd);
    config.auth = { htpasswd: { realm: "farlet", path } };
  }
  writeFileSync(join(folder, "config.yml"), JSON.stringify(config));
  const child = spawn("/bin/sh", ["-c", guard, "sh", program, folder], { detached: true });
  const closed = once(child, "close");
  const stop = async () => {
    child.stdin.destroy();
    await closed;
  };

  const requests = [];
  createInterface(child.stdout).on("line", (line) => {
    const request = /"(\w+ \S+) HTTP/.exec(line)?.[1];
    if (request && requests.push(request) > keptRequests) requests.shift();
  });
  const deadline = setTimeout(() => void stop(), 60_000);
  const host = await new Promise((resolve, reject) => {
    let last = "";
    createInterface(child.stderr).on("line", (line) => {
      last = line;
      const listening = /listening on ([^\s",]+)/.exec(line);
      if (listening) resolve(listening[1]);
    });
    closed.then(() => reject(new Error(`the registry did not start on ${address}: ${last}`)), reject);
  }).finally(() => clearTimeout(deadline));
  return { host, storage, requests: () => [...requests], stop };
}

/** Uploads what `makeImage` gave as `repository:tag`. */
export async function pushImage(host, name, { manifest, blobs }, headers = {}) {
  const [repository, tag = "latest"] = name.split(":");
  const base = `http://${host}/v2/${repository}`;
  async function send(method, url, body, type = "application/octet-stream") {
    const signal = AbortSignal.timeout(60_000);
    const response = await fetch(url, { method, body, signal, headers: { ...headers, "content-type": type } });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${url} answered ${response.status}: ${text}`);
    return response;
  }
  for (const blob of blobs) {
    const upload = new URL((await send("POST", `${base}/blobs/uploads/`)).headers.get("location"), base);
    await send("PUT", `${upload.href}${upload.search ? "&" : "?"}digest=${digestOf(blob)}`, blob);
  }
  const body = JSON.stringify(manifest);
  await send("PUT", `${base}/manifests/${tag}`, body, manifest.mediaType);
  return { reference: `${host}/${name}`, digest: digestOf(body) };
}
