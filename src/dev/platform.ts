export function requireLinux(platform: string = process.platform): void {
  if (platform === "linux") return;
  throw new Error(
    `the private control plane runs only on Linux, and this is ${platform}: use a Linux virtual machine, a container or WSL 2`,
  );
}
