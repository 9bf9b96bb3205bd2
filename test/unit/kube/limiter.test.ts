import { expect, test } from "vitest";
import { Call } from "../../../src/kube/client/transport/call.ts";
import { Limiter, type Priority } from "../../../src/kube/client/transport/limiter.ts";

test("events go last and take few places, and a cancelled call takes none", async () => {
  const limiter = new Limiter({ heartbeat: 1, normal: 2, event: 1 });
  const admitted: string[] = [];
  const enter = async (name: string, priority: Priority, call = new Call()) => {
    await limiter.enter(priority, call);
    admitted.push(name);
  };
  await enter("event 1", "event");
  const event = enter("event 2", "event");
  await enter("normal 1", "normal");
  const call = new Call();
  const cancelled = enter("cancelled", "normal", call);
  const normal = enter("normal 2", "normal");
  await enter("heartbeat", "heartbeat");
  call.cancel(new Error("stop"));
  await expect(cancelled).rejects.toThrow("stop");
  limiter.leave("event");
  await normal;
  limiter.leave("normal");
  await event;
  expect(admitted).toEqual(["event 1", "normal 1", "heartbeat", "normal 2", "event 2"]);
});
