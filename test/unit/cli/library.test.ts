import { expect, test, vi } from "vitest";
import { start } from "../../../src/index.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

test("a fatal error is logged, also for a caller that awaits nothing", async () => {
  const log = { ...silentLogger, error: vi.fn() };
  start({ kubeconfig: "absent.yaml", controllers: { collaSet: {} } }, { log });
  await vi.waitUntil(() => log.error.mock.calls[0], { timeout: 60_000 });
  expect(log.error).toHaveBeenCalledWith({}, expect.stringContaining("absent.yaml does not exist"));
});
