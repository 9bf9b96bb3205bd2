// usage: killed-move.js WRITES move-claim ARGS...
// The command, killed right after that many of its writes. The bundled one has a client that cannot be reached from outside.

import { Command } from "commander";
import { runMoveClaim } from "../../dist/cli/move-claim/command.js";
import { addMoveClaimCommand } from "../../dist/cli/move-claim/grammar.js";
import { KubeClient } from "../../dist/kube/client/client.js";

let left = Number(process.argv[2]);
for (const verb of ["create", "patch", "delete"]) {
  const write = KubeClient.prototype[verb];
  KubeClient.prototype[verb] = async function (resource, ...args) {
    const answer = await write.call(this, resource, ...args);
    const counts = !resource.review && resource.kind !== "Lease" && !args.at(-1)?.dryRun;
    if (counts && --left === 0) process.kill(process.pid, "SIGKILL");
    return answer;
  };
}

const program = new Command();
addMoveClaimCommand(program, (claim, options) => runMoveClaim(claim, options, new AbortController().signal));
await program.parseAsync(process.argv.slice(3), { from: "user" });
process.exit(0);
