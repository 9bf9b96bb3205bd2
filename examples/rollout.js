// Rolls a module from version 1 to 2 in place, while requests go on. `farlet dev` prints the line that runs it.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const [baseUrl] = process.argv.slice(2);
if (!baseUrl) throw new Error("give the base's URL, as `farlet dev` prints it");
const name = "counter";
const farlet = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));

async function run(program, args, input) {
  const running = promisify(execFile)(program, args);
  running.child.stdin.end(input);
  return (await running).stdout;
}

async function rollOut(file) {
  const spec = {
    automountServiceAccountToken: false,
    nodeSelector: { "base.koupleless.io/name": "example" },
    tolerations: ["virtual-node", "node-env"].map((key) => ({
      key: `schedule.koupleless.io/${key}`,
      operator: "Exists",
    })),
    containers: [{ name, image: new URL(file, import.meta.url).href }],
  };
  const set = {
    apiVersion: "apps.kusionstack.io/v1alpha1",
    kind: "CollaSet",
    metadata: { name },
    spec: {
      replicas: 1,
      selector: { matchLabels: { app: name } },
      updateStrategy: { podUpgradePolicy: "InPlaceOnly" },
      template: { metadata: { labels: { app: name } }, spec },
    },
  };
  console.log(`Rolling out ${file}`);
  await run("kubectl", ["apply", "-f", "-"], JSON.stringify(set));
  console.log(await run(process.execPath, [farlet, "rollout", "status", name, "--timeout", "2m"]));
  return run("kubectl", ["get", "pods", "-l", `app=${name}`, "-o", "jsonpath={.items[*].metadata.uid}"]);
}

const answers = new Map();
async function ask() {
  const answer = await fetch(`${baseUrl}/${name}`).then(
    async (response) => `${response.ok ? "" : `FAILED with ${response.status}: `}${(await response.text()).trim()}`,
    (error) => `FAILED: ${error.cause?.message ?? error.message}`,
  );
  answers.set(answer, (answers.get(answer) ?? 0) + 1);
}

const before = await rollOut("module.js");
await ask();
let isRolling = true;
const load = Array.from({ length: 4 }, async () => {
  while (isRolling) await ask();
});
const after = await rollOut("module-v2.js").finally(() => (isRolling = false));
await Promise.all([...load, ask()]);

for (const [answer, count] of answers) console.log(`${String(count).padStart(7)} × ${answer}`);
if (before !== after) throw new Error("the pod was made anew");
if ([...answers.keys()].some((answer) => answer.startsWith("FAILED"))) throw new Error("requests failed");
console.log(`\nNo request failed, and the pod is the same one. Look further with: kubectl describe collaset ${name}`);
