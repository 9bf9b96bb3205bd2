import fc from "fast-check";
import { expect, test } from "vitest";
import { respelled } from "../../../src/controllers/collaset/job/restart.ts";
import { parseReference } from "../../../src/images/reference.ts";

const digest = `sha256:${"a".repeat(64)}`;

test("each restart spells the image anew, and it stays the one that runs", () => {
  const repository = fc.constantFrom("app", "team/app", "docker.io/app", "localhost:5000/app", "[::1]:5000/a/b");
  const tag = fc.constantFrom("", ":1", ":restarted", ":1-restarted", ":a-restarted-restarted", `:${"t".repeat(128)}`);
  fc.assert(
    fc.property(repository, tag, fc.constantFrom("", `@${digest}`), (...parts) => {
      let image = parts.join("");
      const imageID = `${parseReference(image).repository}@${digest}`;
      for (let round = 0; round < 4; round++) {
        const next = respelled(image, imageID)!;
        expect([next === image, parseReference(next).name]).toEqual([false, imageID]);
        image = next;
      }
    }),
  );
});

test.each([digest, "process://app:1", "simulated://app:1", `docker.io/library/other-app@${digest}`])(
  "the image ID %s gives no spelling",
  (imageID) => expect(respelled("app:1", imageID)).toBeUndefined(),
);
