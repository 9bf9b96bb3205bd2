import { dial, hostAndPort } from "../host/dial.ts";
import type { Connect } from "./action-options.ts";

const servingStatuses = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];

/** A `HealthCheckRequest`, whose one field is the service's name, in gRPC's framing. */
function healthRequest(service: string): Buffer {
  const name = Buffer.from(service);
  const length: number[] = [];
  for (let rest = name.length; rest > 0; rest >>>= 7) length.push(rest > 127 ? (rest & 127) | 128 : rest);
  const message = name.length > 0 ? Buffer.concat([Buffer.from([0x0a, ...length]), name]) : name;
  const header = Buffer.alloc(5);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

/** Calls `grpc.health.v1.Health/Check` without TLS, and throws unless the answer is SERVING. */
export async function grpcCheck(
  host: string,
  port: number,
  service: string,
  signal: AbortSignal,
  connect: Connect = dial,
): Promise<void> {
  const http2 = await import("node:http2");
  const socket = await connect({ host, port, signal });
  const session = http2
    .connect(`http://${hostAndPort(host, port)}`, { createConnection: () => socket })
    .on("error", () => {});
  try {
    const headers = {
      ":method": "POST",
      ":path": "/grpc.health.v1.Health/Check",
      "content-type": "application/grpc",
      te: "trailers",
    };
    const stream = session.request(headers, { signal });
    const reply: Record<string, unknown> = {};
    for (const event of ["response", "trailers"]) stream.on(event, (fields: object) => Object.assign(reply, fields));
    stream.end(healthRequest(service));
    let body = Buffer.alloc(0);
    for await (const chunk of stream) body = Buffer.concat([body, chunk as Buffer]).subarray(0, 7);
    const code = String(reply["grpc-status"]);
    if (code !== "0") throw new Error(`the health call failed with gRPC status ${code}`);
    const status = servingStatuses[body[5] === 0x08 ? (body[6] ?? 0) : 0];
    if (status !== "SERVING") throw new Error(`service unhealthy (responded with "${status}")`);
  } finally {
    session.destroy();
  }
}
