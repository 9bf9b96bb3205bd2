import { HttpError } from "../http-error.ts";
import { headerValues, type Transport, type Upgrade } from "./session.ts";
import { spdyTransport } from "./spdy/transport.ts";
import { webSocketTransport } from "./websocket/transport.ts";

export function transportOf({ request }: Upgrade): Transport {
  const offered = headerValues(request, "upgrade").map((name) => name.toLowerCase());
  if (offered.includes("spdy/3.1")) return spdyTransport;
  if (offered.includes("websocket")) return webSocketTransport;
  throw new HttpError(400, "unable to upgrade: the kubelet port speaks SPDY/3.1 and WebSocket");
}
