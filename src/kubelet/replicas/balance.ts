/** How replicas share nodes. Each decides for itself, from the number of nodes that it and the others hold. */

/** Smaller differences move nothing: a move ends the node's open streams. */
const tolerance = 0.1;

/** Whether to take a free node at once, or to leave it to the others for a moment. */
export function wantsMore(mine: number, others: readonly number[], nodes: number): boolean {
  return mine + 1 <= nodes / (others.length + 1) || mine <= Math.min(...others);
}

/** How many nodes to give up. */
export function surplus(mine: number, others: readonly number[]): number {
  const mean = others.reduce((sum, count) => sum + count, mine) / (others.length + 1);
  if (mine - Math.min(...others) <= Math.max(1, mean * tolerance)) return 0;
  return Math.max(mine - Math.ceil(mean), mine >= Math.max(...others) ? 1 : 0);
}
