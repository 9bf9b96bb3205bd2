import { expect, test } from "vitest";
import { proxyFromEnvironment } from "../../../src/kube/client/connection/proxy.ts";

// Only the choice is under test: nothing is dialled.
test.each([
  ["https://api.example.test", "", true],
  ["http://api.example.test", "", false],
  ["https://localhost:6443", "", false],
  ["https://127.3.2.1", "", false],
  ["https://[::1]:6443", "", false],
  ["https://api.example.test", "*", false],
  ["https://api.example.test", "other.test, EXAMPLE.test", false],
  ["https://example.test", "example.test", false],
  ["https://example.test", ".example.test", true],
  ["https://api.example.test", "*.example.test", false],
  ["https://badexample.test", "example.test", true],
  ["https://example.test", "example.test:443", false],
  ["https://example.test:6443", "example.test:443", true],
  ["https://192.0.2.7", "192.0.2.0/24", false],
  ["https://192.0.2.7", "192.0.2.7:443", false],
  ["https://192.0.2.7", "192.0.2.0/30,2.7,192.0.2.0/99,/", true],
  ["https://[2001:db8::1]", "2001:db8::/32", false],
  ["https://[2001:db8::1]", "[2001:db8:0::1]:443", false],
])("%s with NO_PROXY=%s is proxied: %s", (server, no_proxy, proxied) => {
  const proxy = proxyFromEnvironment(new URL(server), { HTTPS_PROXY: "127.0.0.1:3128", no_proxy });
  expect(proxy?.href).toBe(proxied ? "http://127.0.0.1:3128/" : undefined);
});
