import { setFlagsFromString } from "node:v8";

/** Sets up a program that farlet starts, such as a supervisor. Call it once its modules are loaded. */
export function actAsHelper(): void {
  // Node.js would open its debugger to every user of the host.
  process.on("SIGUSR1", () => {});
  // This halves an idle heap. On the command line, it would make Node.js 20 compile its own modules anew.
  setFlagsFromString("--semi-space-growth-factor=1");
}
