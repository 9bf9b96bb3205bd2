import { Launcher } from "../../src/pods/supervisor/launcher/launcher.ts";
import { runCommand } from "../../src/pods/supervisor/launcher/run-command.ts";
import { temporaryDir, type Cluster } from "./cluster.ts";

/** kubectl on a terminal that the test types on and resizes. */
export async function kubectlOnTerminal(cluster: Cluster, args: string[], variables: Record<string, string> = {}) {
  const folder = temporaryDir();
  const env = new Map(Object.entries({ KUBECONFIG: cluster.kubeconfig, HOME: folder, ...variables }));
  const command = { argv: [cluster.kubectlPath, ...args], env, cwd: folder, stdin: true, tty: true };
  const child = await runCommand(await Launcher.start(folder), { folder, root: "" }, command);
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  return {
    output: () => output,
    write: (text: string) => child.stdin!.write(text),
    resize: (width: number, height: number) => child.resize!({ width, height }),
    exited: child.exited,
  };
}
