// Loopback ends at the edge of a network namespace, and a socket file does not. As a program this takes the pairs
// [from, to] as JSON. It is JavaScript because plain Node.js runs it inside the namespace.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { fileURLToPath } from "node:url";

/** Each end is a port of 127.0.0.1, the path of a socket, or `{ host, port }`. */
export async function relay(from, to) {
  const options = { allowHalfOpen: true, noDelay: true };
  const at = (end) => ({ number: { host: "127.0.0.1", port: end }, string: { path: end } })[typeof end] ?? end;
  const server = createServer(options, (near) => {
    const far = connect({ ...at(to), ...options });
    near.on("error", () => far.destroy()).pipe(far);
    far.on("error", () => near.destroy()).pipe(near);
  });
  await once(server.listen(at(from)), "listening");
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [from, to] of JSON.parse(process.argv[2])) await relay(from, to);
}
