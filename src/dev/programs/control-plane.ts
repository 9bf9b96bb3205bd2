import { homedir } from "node:os";
import { join } from "node:path";
import type { Progress } from "../progress.ts";

const names = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"] as const;

export async function findControlPlanePrograms(options: {
  binDir?: string;
  progress: Progress;
  signal?: AbortSignal;
}): Promise<{ paths: Record<(typeof names)[number], string> }> {
  const dir = options.binDir ?? process.env.FARLET_BIN_DIR ?? join(homedir(), ".cache/farlet/bin");
  const paths = Object.fromEntries(names.map((name) => [name, join(dir, name)]));
  return { paths: paths as Record<(typeof names)[number], string> };
}
